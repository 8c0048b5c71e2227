package snapshot

import (
	"encoding/json"
	"time"
	"unique"

	corev1 "k8s.io/api/core/v1"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
	"github.com/ebbtide-dev/ebbtide/internal/state/policy"
)

// Version is a version that a node reports. The nodes that report the same one share it.
type Version struct{ shared unique.Handle[policy.Version] }

func newVersion(text string) Version { return Version{unique.Make(policy.ParseVersion(text))} }

// Value gives the version.
func (v Version) Value() policy.Version {
	if v == (Version{}) {
		return policy.Version{}
	}
	return v.shared.Value()
}

// Condition is a node's condition that is True.
type Condition struct {
	Type string
	// Since is zero if whoever set the condition gave no time.
	Since time.Time
}

// trueConditions leaves out Ready, so that a healthy node usually has none.
func trueConditions(node *corev1.Node) (conditions []Condition) {
	for _, condition := range node.Status.Conditions {
		if condition.Status == corev1.ConditionTrue && condition.Type != corev1.NodeReady {
			conditions = append(conditions, Condition{Type: string(condition.Type), Since: condition.LastTransitionTime.UTC()})
		}
	}
	return conditions
}

// SignalStarts says, by the name of an entry of dueWhen, when its signal was first seen on a node.
type SignalStarts map[string]time.Time

// readSignalStarts takes an annotation that cannot be read as absent. The controller then writes it afresh, which
// can only put a rotation off.
func readSignalStarts(node *corev1.Node) SignalStarts {
	text, ok := node.Annotations[v1alpha1.AnnotationSignals]
	if !ok {
		return nil
	}
	var starts SignalStarts
	if err := json.Unmarshal([]byte(text), &starts); err != nil {
		return nil
	}
	return starts
}
