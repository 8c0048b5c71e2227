package surge

import (
	"fmt"
	"hash/fnv"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
	"github.com/ebbtide-dev/ebbtide/internal/fit"
	"github.com/ebbtide-dev/ebbtide/internal/snapshot"
)

// labelSiblingOf lets the placeholders of pods that avoid each other do the same.
const labelSiblingOf = "ebbtide.dev/placeholder-sibling-of"

const nobody = 65532

// placeholder makes a pod that needs what the displaced pod needs. It carries none of that pod's
// labels, or Services and PDBs would select it.
func (s *Surger) placeholder(snap *snapshot.Snapshot, rotation *v1alpha1.NodeRotation, node *corev1.Node, source *corev1.Pod, record *snapshot.Pod) *corev1.Pod {
	requests, limits := snapshot.Requests(source), corev1.ResourceList{}
	for name, amount := range requests {
		// Only CPU, memory and disk may be overcommitted; the rest need an equal limit.
		if strings.Contains(string(name), "/") || strings.HasPrefix(string(name), corev1.ResourceHugePagesPrefix) {
			limits[name] = amount
		}
	}
	name := fnv.New32a()
	name.Write([]byte(source.UID))
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: s.Namespace,
			Name:      fmt.Sprintf("%s-%08x", rotation.Name, name.Sum32()),
			Labels: map[string]string{
				v1alpha1.LabelRotation:    rotation.Name,
				snapshot.LabelPlaceholder: string(source.UID),
				labelSiblingOf:            string(record.Owner.UID),
			},
			// The new node must not be consolidated away before the real pod arrives.
			Annotations:     map[string]string{snapshot.KarpenterDoNotDisrupt: "true", snapshot.SafeToEvict: "false", "ebbtide.dev/stands-in-for": record.Key()},
			OwnerReferences: []metav1.OwnerReference{{APIVersion: v1alpha1.GroupVersion.String(), Kind: "NodeRotation", Name: rotation.Name, UID: rotation.UID, Controller: new(true)}},
		},
		Spec: corev1.PodSpec{
			PriorityClassName:             PriorityClass,
			NodeSelector:                  source.Spec.NodeSelector,
			Tolerations:                   source.Spec.Tolerations,
			Affinity:                      affinity(snap, node, source, record),
			TerminationGracePeriodSeconds: new(int64(0)),
			AutomountServiceAccountToken:  new(false),
			EnableServiceLinks:            new(false),
			SecurityContext: &corev1.PodSecurityContext{
				RunAsNonRoot: new(true), RunAsUser: new(int64(nobody)),
				SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
			},
			Containers: []corev1.Container{{
				Name: "placeholder", Image: s.Image,
				Resources: corev1.ResourceRequirements{Requests: requests, Limits: limits},
				SecurityContext: &corev1.SecurityContext{
					AllowPrivilegeEscalation: new(false), ReadOnlyRootFilesystem: new(true),
					Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
				},
			}},
		},
	}
}

func affinity(snap *snapshot.Snapshot, node *corev1.Node, source *corev1.Pod, record *snapshot.Pod) *corev1.Affinity {
	// This keeps a placeholder off every node in a rotation even if it tolerates the cordon.
	// Karpenter would refuse a requirement on the host name.
	always := []corev1.NodeSelectorRequirement{{Key: v1alpha1.LabelRotation, Operator: corev1.NodeSelectorOpDoesNotExist}}
	// A rule that spreads a workload over zones is kept by staying in the zone. Copied, it would count the old pod.
	stayIn := func(key string) {
		if value, ok := node.Labels[key]; ok {
			always = append(always, corev1.NodeSelectorRequirement{Key: key, Operator: corev1.NodeSelectorOpIn, Values: []string{value}})
		}
	}
	var attractions, repulsions []corev1.PodAffinityTerm
	for _, term := range fit.Attractions(&source.Spec) {
		attractions = append(attractions, exported(term, source.Namespace))
	}
	for _, term := range fit.Repulsions(&source.Spec) {
		switch own := fit.Selects(snap, term, source.Namespace, record.Shape); {
		case own && term.TopologyKey != corev1.LabelHostname:
			stayIn(term.TopologyKey)
		case own:
			siblings := &metav1.LabelSelector{MatchLabels: map[string]string{labelSiblingOf: string(record.Owner.UID)}}
			repulsions = append(repulsions, exported(term, source.Namespace), corev1.PodAffinityTerm{TopologyKey: term.TopologyKey, LabelSelector: siblings})
		default:
			repulsions = append(repulsions, exported(term, source.Namespace))
		}
	}
	for _, spread := range fit.HardSpreads(&source.Spec) {
		if spread.TopologyKey != corev1.LabelHostname {
			stayIn(spread.TopologyKey)
		}
	}

	terms := []corev1.NodeSelectorTerm{{MatchExpressions: always}}
	if a := source.Spec.Affinity; a != nil && a.NodeAffinity != nil {
		terms = both(terms, a.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution)
	}
	for _, volume := range snap.VolumesOf(record.Shape) {
		terms = both(terms, volume.Affinity)
	}
	result := &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{NodeSelectorTerms: terms}}}
	if len(attractions) > 0 {
		result.PodAffinity = &corev1.PodAffinity{RequiredDuringSchedulingIgnoredDuringExecution: attractions}
	}
	if len(repulsions) > 0 {
		result.PodAntiAffinity = &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: repulsions}
	}
	return result
}

// exported makes a term mean the same in the controller's namespace as it did at home.
func exported(term corev1.PodAffinityTerm, home string) corev1.PodAffinityTerm {
	if len(term.Namespaces) == 0 && term.NamespaceSelector == nil {
		term.Namespaces = []string{home}
	}
	// The API server has already merged these into the selector.
	term.MatchLabelKeys, term.MismatchLabelKeys = nil, nil
	return term
}

// maxTerms bounds the product of alternatives. Dropping some only makes the placeholder stricter.
const maxTerms = 64

// both gives the alternatives that satisfy one of terms and also the selector.
func both(terms []corev1.NodeSelectorTerm, selector *corev1.NodeSelector) (product []corev1.NodeSelectorTerm) {
	if selector == nil || len(selector.NodeSelectorTerms) == 0 {
		return terms
	}
	for _, a := range terms {
		for _, b := range selector.NodeSelectorTerms {
			product = append(product, corev1.NodeSelectorTerm{
				MatchExpressions: slices.Concat(a.MatchExpressions, b.MatchExpressions),
				MatchFields:      slices.Concat(a.MatchFields, b.MatchFields),
			})
		}
	}
	return product[:min(len(product), maxTerms)]
}
