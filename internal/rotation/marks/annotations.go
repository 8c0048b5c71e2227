package marks

import (
	"context"
	"encoding/json"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
	"github.com/ebbtide-dev/ebbtide/internal/state/snapshot"
)

// annotationsManager keeps these marks apart from a rotation's in managedFields, where a hand-back renames their manager.
const annotationsManager = "ebbtide-annotations"

// Annotate gives a node the marks that belong to no rotation: those of holdAutoscalers if hold is set, and the starts
// of the named signals. It takes off those that are no longer wanted.
func Annotate(ctx context.Context, c client.Client, node *corev1.Node, hold bool, signals []string, now time.Time) error {
	return patchAs(ctx, c, annotationsManager, node, func(changed *corev1.Node) {
		setHold(changed, hold)
		setSignalStarts(changed, signals, now)
	})
}

// HasAnnotations reports whether the node has any of the marks that Annotate makes.
func HasAnnotations(node *corev1.Node) bool {
	return metav1.HasAnnotation(node.ObjectMeta, v1alpha1.AnnotationHeld) || metav1.HasAnnotation(node.ObjectMeta, v1alpha1.AnnotationSignals)
}

// setHold leaves alone each annotation that someone else has set, whatever its value.
func setHold(node *corev1.Node, hold bool) {
	var ours []string
	for key := range snapshot.HoldAnnotations() {
		if snapshot.IsOurHold(node, key) {
			delete(node.Annotations, key)
		}
		if hold && !metav1.HasAnnotation(node.ObjectMeta, key) {
			metav1.SetMetaDataAnnotation(&node.ObjectMeta, key, "true")
			ours = append(ours, key)
		}
	}
	delete(node.Annotations, v1alpha1.AnnotationHeld)
	if len(ours) > 0 {
		node.Annotations[v1alpha1.AnnotationHeld] = strings.Join(ours, ",")
	}
}

func setSignalStarts(node *corev1.Node, signals []string, now time.Time) {
	if len(signals) == 0 {
		delete(node.Annotations, v1alpha1.AnnotationSignals)
		return
	}
	recorded := snapshot.NewNode(node).SignalStarts
	starts := snapshot.SignalStarts{}
	for _, name := range signals {
		starts[name] = recorded[name]
		if starts[name].IsZero() {
			starts[name] = now.UTC().Truncate(time.Second)
		}
	}
	text, _ := json.Marshal(starts) // Strings and times of this era always marshal.
	metav1.SetMetaDataAnnotation(&node.ObjectMeta, v1alpha1.AnnotationSignals, string(text))
}
