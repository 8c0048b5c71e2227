package snapshot

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
	"github.com/ebbtide-dev/ebbtide/schedule"
)

// Annotations and labels of other projects.
const (
	KarpenterDoNotDisrupt = "karpenter.sh/do-not-disrupt"
	SafeToEvict           = "cluster-autoscaler.kubernetes.io/safe-to-evict"
	ScaleDownDisabled     = "cluster-autoscaler.kubernetes.io/scale-down-disabled"
)

// annotationReader reads annotations, and remembers the first that cannot be read.
type annotationReader struct {
	values     map[string]string
	unreadable string
}

func (r *annotationReader) refuse(key, want string) {
	if r.unreadable == "" {
		r.unreadable = fmt.Sprintf("annotation %s is %.60q, which is not %s", key, r.values[key], want)
	}
}

func (r *annotationReader) readBool(key string) bool {
	text, ok := r.values[key]
	if !ok {
		return false
	}
	value, err := strconv.ParseBool(text)
	switch {
	case err != nil && key == v1alpha1.AnnotationRotate:
		r.refuse(key, `"true", "now" or "false"`)
	case err != nil:
		r.refuse(key, `"true" or "false"`)
	}
	return value
}

func (r *annotationReader) readTime(key string) time.Time {
	text, ok := r.values[key]
	if !ok {
		return time.Time{}
	}
	t, err := schedule.ParseTime(text)
	if err != nil || t.Year() < 1970 {
		r.refuse(key, "an RFC 3339 time")
		return time.Time{}
	}
	return t
}

// readDuration gives -1 if the annotation is absent or unreadable.
func (r *annotationReader) readDuration(key string) time.Duration {
	text, ok := r.values[key]
	if !ok {
		return -1
	}
	d, err := schedule.ParseDuration(text)
	if err != nil {
		r.refuse(key, "a duration with a unit")
		return -1
	}
	return d
}

// readWindow gives the name of a team window. An empty name is refused, since it is more likely a mistake than a wish for no window.
func (r *annotationReader) readWindow() string {
	name, ok := r.values[v1alpha1.AnnotationWindow]
	if !ok {
		return ""
	}
	if name == "" || len(name) > validation.DNS1123SubdomainMaxLength || strings.ContainsAny(name, ", ") {
		r.refuse(v1alpha1.AnnotationWindow, "the name of one MaintenanceWindow")
		return ""
	}
	return name
}

// readNodeProtection gives the annotation that protects a node, or "".
func (r *annotationReader) readNodeProtection(karpentersIsOurs bool) string {
	switch {
	case r.readBool(v1alpha1.AnnotationDoNotDisrupt):
		return v1alpha1.AnnotationDoNotDisrupt
	case !karpentersIsOurs && r.readBool(KarpenterDoNotDisrupt):
		return KarpenterDoNotDisrupt
	}
	return ""
}

// readPodProtection gives the annotation that protects a pod, and for how long from its start; zero is for good.
// The cluster autoscaler ignores its own annotation on a pod that is pinned to its node, and so do we.
func (r *annotationReader) readPodProtection(pinned bool) (key string, lasts time.Duration) {
	if r.readBool(v1alpha1.AnnotationDoNotDisrupt) {
		return v1alpha1.AnnotationDoNotDisrupt, 0
	}
	if text, ok := r.values[SafeToEvict]; ok && !pinned {
		if text == "on-completion" {
			return SafeToEvict, 0
		}
		safe := r.readBool(SafeToEvict)
		if !safe && r.unreadable == "" {
			return SafeToEvict, 0
		}
	}
	if text, ok := r.values[KarpenterDoNotDisrupt]; ok {
		if d, err := time.ParseDuration(text); err == nil && d > 0 {
			return KarpenterDoNotDisrupt, d
		}
		if r.readBool(KarpenterDoNotDisrupt) {
			return KarpenterDoNotDisrupt, 0
		}
	}
	return "", 0
}
