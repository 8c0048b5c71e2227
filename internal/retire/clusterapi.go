package retire

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ebbtide-dev/ebbtide/internal/snapshot"
)

const capiGroup = "cluster.x-k8s.io"

func (r *Retirer) clusterAPI(ctx context.Context, t Target) (Progress, error) {
	key := snapshot.NewNode(t.Node).Machine
	if key.Name == "" || key.Namespace == "" {
		return unfit("the node has no annotation that names a Cluster API Machine"), nil
	}
	c, err := r.managementCluster(ctx, t.Settings.KubeconfigSecret)
	if err != nil {
		return Progress{}, err
	}
	machine, err := getCAPI(ctx, c, "Machine", key)
	switch {
	case meta.IsNoMatchError(err):
		return unfit("the cluster has no Cluster API Machines; set retire.kubeconfigSecretRef to reach the management cluster"), nil
	case apierrors.IsNotFound(err):
		return unfit(fmt.Sprintf("Machine %s does not exist", key)), nil
	case err != nil:
		return Progress{}, err
	}
	if providerID := text(machine, "spec", "providerID"); providerID == "" || providerID != t.Node.Spec.ProviderID {
		return unfit(fmt.Sprintf("Machine %s has the provider ID %q, and the node has %q", key, providerID, t.Node.Spec.ProviderID)), nil
	}
	progress := deletion(c, machine)
	if progress.State == Underway {
		return progress, nil
	}

	cluster := &unstructured.Unstructured{}
	if name := text(machine, "spec", "clusterName"); name != "" {
		if cluster, err = getCAPI(ctx, c, "Cluster", client.ObjectKey{Namespace: key.Namespace, Name: name}); client.IgnoreNotFound(err) != nil {
			return Progress{}, err
		}
	}
	if why := untouchable(machine, cluster); why != "" {
		return unfit(fmt.Sprintf("Machine %s %s", key, why)), nil
	}
	progress.DrainRules, err = drainRules(ctx, c, machine, cluster)
	return progress, err
}

// untouchable says why deleting the Machine would not replace a worker. Cluster API itself refuses nothing.
func untouchable(machine, cluster *unstructured.Unstructured) string {
	const paused = capiGroup + "/paused"
	owners := machine.GetOwnerReferences()
	clusterPaused, _, _ := unstructured.NestedBool(cluster.Object, "spec", "paused")
	switch {
	case labels.Set(machine.GetLabels()).Has(capiGroup + "/control-plane"),
		slices.ContainsFunc(owners, func(o metav1.OwnerReference) bool { return strings.HasSuffix(o.Kind, "ControlPlane") }):
		return "is part of the control plane"
	case labels.Set(machine.GetAnnotations()).Has(paused):
		return "is paused"
	case clusterPaused || labels.Set(cluster.GetAnnotations()).Has(paused):
		return "belongs to the paused Cluster " + cluster.GetName()
	case !slices.ContainsFunc(owners, func(o metav1.OwnerReference) bool { return o.Kind != "Cluster" }):
		return "has no owner that would replace it"
	}
	return ""
}

// machineDrainRule is the part of a MachineDrainRule that a drain needs.
type machineDrainRule struct {
	Spec struct {
		Drain struct {
			Behavior string `json:"behavior"`
			Order    int64  `json:"order"`
		} `json:"drain"`
		Machines []ruleSelector `json:"machines"`
		Pods     []ruleSelector `json:"pods"`
	} `json:"spec"`
}

type ruleSelector struct {
	Selector          *metav1.LabelSelector `json:"selector"`
	ClusterSelector   *metav1.LabelSelector `json:"clusterSelector"`
	NamespaceSelector *metav1.LabelSelector `json:"namespaceSelector"`
}

// compile reads both selectors. One that is absent matches everything.
func (s ruleSelector) compile() (own, parent labels.Selector, err error) {
	if own, err = metav1.LabelSelectorAsSelector(cmp.Or(s.Selector, &metav1.LabelSelector{})); err == nil {
		parent, err = metav1.LabelSelectorAsSelector(cmp.Or(s.ClusterSelector, s.NamespaceSelector, &metav1.LabelSelector{}))
	}
	return own, parent, err
}

func orEverything(selectors []ruleSelector) []ruleSelector {
	if len(selectors) == 0 {
		return []ruleSelector{{}}
	}
	return selectors
}

// drainRules gives the rules that apply to the Machine, by name: the first that matches a pod decides.
func drainRules(ctx context.Context, c client.Client, machine, cluster *unstructured.Unstructured) (rules []snapshot.DrainRule, err error) {
	list := &unstructured.UnstructuredList{}
	list.SetGroupVersionKind(machine.GroupVersionKind().GroupVersion().WithKind("MachineDrainRuleList"))
	if err := c.List(ctx, list, client.InNamespace(machine.GetNamespace())); meta.IsNoMatchError(err) {
		return nil, nil // Cluster API before 1.9
	} else if err != nil {
		return nil, err
	}
	slices.SortFunc(list.Items, func(a, b unstructured.Unstructured) int { return cmp.Compare(a.GetName(), b.GetName()) })
	for _, item := range list.Items {
		found, err := applyingRules(&item, labels.Set(machine.GetLabels()), labels.Set(cluster.GetLabels()))
		if err != nil {
			return nil, fmt.Errorf("MachineDrainRule %s cannot be read: %w", item.GetName(), err)
		}
		rules = append(rules, found...)
	}
	return rules, nil
}

func applyingRules(item *unstructured.Unstructured, machine, cluster labels.Set) (rules []snapshot.DrainRule, err error) {
	var rule machineDrainRule
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(item.Object, &rule); err != nil {
		return nil, err
	}
	applies := false
	for _, s := range orEverything(rule.Spec.Machines) {
		machines, clusters, err := s.compile()
		if err != nil {
			return nil, err
		}
		applies = applies || machines.Matches(machine) && clusters.Matches(cluster)
	}
	if !applies {
		return nil, nil
	}
	for _, s := range orEverything(rule.Spec.Pods) {
		found := snapshot.DrainRule{Name: item.GetName(), Behavior: rule.Spec.Drain.Behavior, Order: rule.Spec.Drain.Order}
		if found.Pods, found.Namespaces, err = s.compile(); err != nil {
			return nil, err
		}
		rules = append(rules, found)
	}
	return rules, nil
}

// getCAPI reads an object in the version that the server prefers. The object is never nil.
func getCAPI(ctx context.Context, c client.Client, kind string, key client.ObjectKey) (*unstructured.Unstructured, error) {
	object := &unstructured.Unstructured{}
	mapping, err := c.RESTMapper().RESTMapping(schema.GroupKind{Group: capiGroup, Kind: kind})
	if err != nil {
		return object, err
	}
	object.SetGroupVersionKind(mapping.GroupVersionKind)
	return object, c.Get(ctx, key, object)
}

func text(object *unstructured.Unstructured, path ...string) string {
	value, _, _ := unstructured.NestedString(object.Object, path...)
	return value
}
