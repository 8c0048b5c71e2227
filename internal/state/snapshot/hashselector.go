package snapshot

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// The kinds that are read only for whether they select on pod-template-hash. A pod that lost that label would
// drop out of such a Service, or out of the rules of such a NetworkPolicy, while it is still meant to serve.
const (
	ServiceKind       = "Service"
	NetworkPolicyKind = "NetworkPolicy"
)

// selectorSource is a Service or a NetworkPolicy.
type selectorSource struct{ kind, namespace, name string }

func sourceOf(kind string, object metav1.Object) selectorSource {
	return selectorSource{kind: kind, namespace: object.GetNamespace(), name: object.GetName()}
}

// hashSelector is a selector of pods that names pod-template-hash.
type hashSelector struct {
	// otherLabels is the rest of it. So it matches a pod alike before and after that is let go.
	otherLabels labels.Selector
	// namespaces is nil if it selects only in the namespace of its source.
	namespaces labels.Selector
}

func isOnHash(requirement labels.Requirement) bool { return requirement.Key() == HashLabel }

// appendIfOnHash leaves out a selector that cannot be read, since that selects no pod.
func appendIfOnHash(found []hashSelector, pods, namespaces *metav1.LabelSelector) []hashSelector {
	parsed, err := metav1.LabelSelectorAsSelector(pods)
	if err != nil {
		return found
	}
	requirements, _ := parsed.Requirements()
	if !slices.ContainsFunc(requirements, isOnHash) {
		return found
	}
	selector := hashSelector{otherLabels: labels.NewSelector().Add(slices.DeleteFunc(requirements, isOnHash)...)}
	if namespaces != nil {
		selector.namespaces, err = metav1.LabelSelectorAsSelector(namespaces)
		if err != nil {
			return found
		}
	}
	return append(found, selector)
}

func serviceSelectors(service *corev1.Service) []hashSelector {
	return appendIfOnHash(nil, &metav1.LabelSelector{MatchLabels: service.Spec.Selector}, nil)
}

func networkPolicySelectors(policy *networkingv1.NetworkPolicy) []hashSelector {
	var peers []networkingv1.NetworkPolicyPeer
	for _, rule := range policy.Spec.Ingress {
		peers = append(peers, rule.From...)
	}
	for _, rule := range policy.Spec.Egress {
		peers = append(peers, rule.To...)
	}
	found := appendIfOnHash(nil, &policy.Spec.PodSelector, nil)
	for _, peer := range peers {
		found = appendIfOnHash(found, peer.PodSelector, peer.NamespaceSelector)
	}
	return found
}

func (s *Snapshot) putHashSelectors(source selectorSource, selectors []hashSelector) Change {
	_, hadSome := s.hashSelectors[source]
	delete(s.hashSelectors, source)
	if len(selectors) > 0 {
		s.hashSelectors[source] = selectors
	}
	return changeIf(hadSome || len(selectors) > 0, Change{Kind: OtherChanged, Selectors: true})
}

// SelectedOnHashBy names a Service or a NetworkPolicy that selects the group's pods on pod-template-hash, or gives "".
func (s *Snapshot) SelectedOnHashBy(group *Group) string {
	var found []string
	for source, selectors := range s.hashSelectors {
		selectsGroup := func(selector hashSelector) bool {
			inScope := source.namespace == group.Namespace
			if selector.namespaces != nil {
				inScope = selector.namespaces.Matches(group.Space.Labels)
			}
			return inScope && selector.otherLabels.Matches(group.Labels)
		}
		if slices.ContainsFunc(selectors, selectsGroup) {
			found = append(found, source.kind+" "+source.namespace+"/"+source.name)
		}
	}
	if len(found) == 0 {
		return ""
	}
	return slices.Min(found)
}
