package snapshot

import (
	"bytes"
	"iter"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
)

// HoldAnnotations gives the annotations that, if "true", keep the autoscalers off a node.
func HoldAnnotations() iter.Seq[string] {
	return slices.Values([]string{KarpenterDoNotDisrupt, ScaleDownDisabled})
}

// Hold is what a node has of the HoldAnnotations.
type Hold struct {
	// Ours is set if the node has Ebbtide's list of those that it has put on.
	Ours bool
	// Complete is set if it has all of them, whoever put them on, and with whatever value.
	Complete bool
	// Karpenter and ClusterAutoscaler are set if that one is kept off the node.
	Karpenter, ClusterAutoscaler bool
}

func readHold(node *corev1.Node) Hold {
	hold := Hold{
		Ours:              metav1.HasAnnotation(node.ObjectMeta, v1alpha1.AnnotationHeld),
		Complete:          true,
		Karpenter:         node.Annotations[KarpenterDoNotDisrupt] == "true",
		ClusterAutoscaler: node.Annotations[ScaleDownDisabled] == "true",
	}
	for key := range HoldAnnotations() {
		hold.Complete = hold.Complete && metav1.HasAnnotation(node.ObjectMeta, key)
	}
	return hold
}

// IsOurHold reports whether Ebbtide put one of the HoldAnnotations on the node, and nobody has set it since. Only
// a node that was read from the API server has the managedFields that show the second.
func IsOurHold(node *corev1.Node, key string) bool {
	if node.Annotations[key] != "true" {
		return false
	}
	isListed := slices.Contains(strings.Split(node.Annotations[v1alpha1.AnnotationHeld], ","), key)
	// The API server merges old managers into one, so ours is known by the list that it wrote, and not by its name.
	isOthers := func(entry metav1.ManagedFieldsEntry) bool {
		return Manages(entry, key) && !Manages(entry, v1alpha1.AnnotationHeld)
	}
	return isListed && !slices.ContainsFunc(node.ManagedFields, isOthers)
}

// Manages reports whether an entry of managedFields has a field, label or annotation of that name.
func Manages(entry metav1.ManagedFieldsEntry, field string) bool {
	return entry.FieldsV1 != nil && bytes.Contains(entry.FieldsV1.GetRawBytes(), []byte(strconv.Quote("f:"+field)))
}
