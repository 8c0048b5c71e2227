package compat

import (
	"encoding/json"
	"maps"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	structural "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/listtype"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/pruning"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/validation"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/diff"
	celconfig "k8s.io/apiserver/pkg/apis/cel"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/yaml"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
	"github.com/ebbtide-dev/ebbtide/internal/rotation/marks"
	"github.com/ebbtide-dev/ebbtide/internal/rotation/startfirst"
	"github.com/ebbtide-dev/ebbtide/internal/state/manifest"
	"github.com/ebbtide-dev/ebbtide/internal/state/policy"
	"github.com/ebbtide-dev/ebbtide/internal/state/snapshot"
	"github.com/ebbtide-dev/ebbtide/internal/state/store"
)

func asObject(t *testing.T, text []byte) *unstructured.Unstructured {
	text, err := yaml.YAMLToJSON(text)
	must(t, err)
	object := &unstructured.Unstructured{}
	must(t, object.UnmarshalJSON(text))
	return object
}

// stored gives the fixtures of one kind.
func stored(t *testing.T, kind string) (objects []*unstructured.Unstructured) {
	must(t, manifest.Read([]string{"testdata/v1alpha1"}, nil, func(d manifest.Document) error {
		if d.Kind == kind {
			objects = append(objects, asObject(t, d.JSON))
		}
		return nil
	}))
	return objects
}

// load reads an object as the controller does, and says what writing it back would change.
func load(t *testing.T, object *unstructured.Unstructured) (typed runtime.Object, changes string) {
	typed, err := store.Scheme().New(object.GroupVersionKind())
	must(t, err)
	text, err := object.MarshalJSON()
	must(t, err)
	must(t, json.Unmarshal(text, typed))
	text, err = json.Marshal(typed.DeepCopyObject())
	must(t, err)
	if written := asObject(t, text); !reflect.DeepEqual(object, written) {
		changes = diff.Diff(object, written)
	}
	return typed, changes
}

// schemaFaults holds objects, status and all, against the first version of a CRD, and that against them.
func schemaFaults(t *testing.T, d definition, objects ...*unstructured.Unstructured) (faults []string) {
	var props apiextensions.JSONSchemaProps
	must(t, apiextensionsv1.Convert_v1_JSONSchemaProps_To_apiextensions_JSONSchemaProps(d.Spec.Versions[0].Schema.OpenAPIV3Schema, &props, nil))
	shape, err := structural.NewStructural(&props)
	must(t, err)
	validator, _, err := validation.NewSchemaValidator(&props)
	must(t, err)
	rules := cel.NewValidator(shape, true, celconfig.PerCallLimit)

	var values []any
	for _, object := range objects {
		value := object.DeepCopy().Object
		for _, path := range pruning.PruneWithOptions(value, shape, true, structural.UnknownFieldPathOptions{TrackUnknownFieldPaths: true}) {
			faults = append(faults, object.GetName()+": the API server would drop "+path)
		}
		broken, _ := rules.Validate(t.Context(), nil, shape, value, value, celconfig.RuntimeCELCostBudget)
		for _, fault := range slices.Concat(validation.ValidateCustomResource(nil, value, validator), listtype.ValidateListSetsAndMaps(nil, shape, value), broken) {
			faults = append(faults, object.GetName()+": "+fault.Error())
		}
		values = append(values, value)
	}
	return append(faults, unsetFields(d.Spec.Names.Kind, shape, values)...)
}

// unsetFields names the fields of a schema that none of the values has.
func unsetFields(path string, shape *structural.Structural, values []any) (unset []string) {
	if len(values) == 0 {
		return []string{"no fixture sets " + path}
	}
	members := map[string][]any{}
	var elements []any
	for _, value := range values {
		switch value := value.(type) {
		case []any:
			elements = append(elements, value...)
		case map[string]any:
			for name, member := range value {
				members[name] = append(members[name], member)
				elements = append(elements, member)
			}
		}
	}
	for name, child := range shape.Properties {
		unset = append(unset, unsetFields(path+"."+name, &child, members[name])...)
	}
	if shape.Items != nil {
		unset = append(unset, unsetFields(path+"[]", shape.Items, elements)...)
	}
	if extra := shape.AdditionalProperties; extra != nil && extra.Structural != nil {
		unset = append(unset, unsetFields(path+".*", extra.Structural, elements)...)
	}
	return unset
}

func TestStoredObjectsLoadWithNothingLost(t *testing.T) {
	var set policy.Set
	for _, d := range definitions(t) {
		objects := stored(t, d.Spec.Names.Kind)
		for _, fault := range schemaFaults(t, d, objects...) {
			t.Errorf("%s %s", d.Spec.Names.Kind, fault)
		}
		for _, object := range objects {
			typed, changes := load(t, object)
			set.Put(typed)
			if changes != "" {
				t.Errorf("%s %s changes when it is read and written:\n%s", object.GetKind(), object.GetName(), changes)
			}
		}
	}
	rules := set.Rules()
	var problems policy.Problems
	for _, w := range rules.Windows {
		problems = append(problems, w.Problems...)
	}
	for _, p := range rules.NodePolicies {
		problems = append(problems, p.Problems...)
	}
	for _, p := range rules.CleanupPolicies {
		problems = append(problems, p.Problems...)
	}
	for _, p := range rules.Pauses {
		problems = append(problems, p.Problems...)
	}
	if len(problems) > 0 {
		t.Errorf("stored objects have become invalid: %s", problems)
	}
}

func TestANodeMarkedByThisVersionIsUnderstoodAndHandedBack(t *testing.T) {
	text, err := os.ReadFile("testdata/v1alpha1/node.yaml")
	must(t, err)
	node := decoded[*corev1.Node](t, text)
	retirement := *snapshot.NewNode(node).Retirement
	announced := time.Date(2027, 1, 4, 9, 15, 0, 0, time.UTC)
	if want := (snapshot.Retirement{Method: v1alpha1.RetireClusterAPI, KubeconfigSecret: "management", BootID: "boot-1", At: announced}); retirement != want {
		t.Errorf("its retirement reads as %+v", retirement)
	}
	rebooted := time.Date(2026, 12, 1, 10, 0, 0, 0, time.UTC)
	if n := snapshot.NewNode(node); n.Rotation != "worker-1-0a1b2c3d" || !n.Born.Equal(rebooted) || !n.Rotate || !n.Steered || n.Unreadable != "" || !marks.OurCordon(node) {
		t.Errorf("it reads as %+v", n)
	}

	c := fake.NewClientBuilder().WithObjects(node).Build()
	must(t, marks.HandBack(t.Context(), c, node, time.Now()))
	left := slices.Concat(slices.Collect(maps.Keys(node.Labels)), slices.Collect(maps.Keys(node.Annotations)))
	if node.Spec.Unschedulable || len(node.Spec.Taints) > 0 || !slices.Equal(left, []string{v1alpha1.AnnotationRotatedAt}) {
		t.Errorf("handed back, it has %v and %+v", left, node.Spec)
	}
}

func TestANodeThatIsHeldIsUnderstoodAndReleased(t *testing.T) {
	nodes := stored(t, "Node")
	typed, _ := load(t, nodes[slices.IndexFunc(nodes, func(node *unstructured.Unstructured) bool { return node.GetName() == "worker-4" })])
	node := typed.(*corev1.Node)
	n := snapshot.NewNode(node)
	signalled := time.Date(2027, 1, 3, 12, 0, 0, 0, time.UTC)
	if !n.RotateNow || !n.Hold.Ours || n.DoNotDisrupt != "" || !n.ScaleDownDisabled || !n.SignalStarts["cve"].Equal(signalled) {
		t.Errorf("it reads as %+v", n)
	}

	c := fake.NewClientBuilder().WithObjects(node).Build()
	must(t, marks.HandBack(t.Context(), c, node, time.Now()))
	must(t, marks.Annotate(t.Context(), c, node, false, nil, time.Now()))
	want := []string{snapshot.ScaleDownDisabled, v1alpha1.AnnotationRotate, v1alpha1.AnnotationRotateReason}
	if left := slices.Sorted(maps.Keys(node.Annotations)); !node.Spec.Unschedulable || !slices.Equal(left, want) {
		t.Errorf("released, it has %v and %+v", left, node.Spec)
	}
}

func TestEveryMarkOnANodeHasAFixture(t *testing.T) {
	set := map[string]bool{}
	for _, object := range stored(t, "Node") {
		typed, _ := load(t, object)
		node := typed.(*corev1.Node)
		for field, value := range reflect.ValueOf(*snapshot.NewNode(node).Retirement).Fields() {
			set[field.Name] = set[field.Name] || !value.IsZero()
		}
		must(t, marks.HandBack(t.Context(), fake.NewClientBuilder().WithObjects(node).Build(), node, time.Now()))
		if len(node.Labels) > 0 {
			t.Errorf("handed back, node %s has the labels %v", node.Name, node.Labels)
		}
	}
	for field := range reflect.TypeFor[snapshot.Retirement]().Fields() {
		if !set[field.Name] {
			t.Errorf("no fixture sets %s of the annotation ebbtide.dev/retiring", field.Name)
		}
	}
}

func TestPodsMarkedByThisVersionAreUnderstoodAndUnmarked(t *testing.T) {
	pods := stored(t, "Pod")
	first, _ := load(t, pods[0])
	second, _ := load(t, pods[1])
	letGo := first.(*corev1.Pod)
	surplus := second.(*corev1.Pod)
	if pod := snapshot.NewPod(letGo, time.Now()); !pod.LetGo || pod.MarkedBy != "worker-9-5e6f7a8b" || pod.Owner.Name != "web-6d4cf56db6" {
		t.Errorf("the pod that is let go reads as %+v, of %+v", pod.Traits, pod.Owner)
	}

	c := fake.NewClientBuilder().WithObjects(letGo, surplus).Build()
	_, err := startfirst.TakeBack(t.Context(), c, []*corev1.Pod{letGo}, time.Now())
	must(t, err)
	must(t, startfirst.UnmarkSurplus(t.Context(), c, surplus))
	var list corev1.PodList
	must(t, c.List(t.Context(), &list))
	for _, pod := range list.Items {
		if pod.Labels["pod-template-hash"] != "6d4cf56db6" || !maps.Equal(pod.Annotations, map[string]string{corev1.PodDeletionCost: "5"}) {
			t.Errorf("unmarked, pod %s has %v and %v", pod.Name, pod.Labels, pod.Annotations)
		}
	}
}

func TestAFixtureThatNoLongerFitsIsCaught(t *testing.T) {
	tide := asObject(t, []byte("{apiVersion: example.com/v1, kind: Tide, name: spring, phase: High, heights: [1], note: full, gauge: {id: a, site: b}}"))
	for _, e := range []edit{
		{"", "", ""},
		{"phase:", "stage:", "would drop phase"},
		{"phase:", "more: {type: string}\n          phase:", "no fixture sets Tide.more"},
		{"minimum: 1", "minimum: 2", "greater than or equal to 2"},
		{"'x'", "'full'", "not x"},
	} {
		expect(t, e.now, schemaFaults(t, decoded[definition](t, []byte(strings.Replace(sampleCRD, e.old, e.now, 1))), tide), e.want)
	}
	pause := stored(t, "DisruptionPause")[0]
	must(t, unstructured.SetNestedField(pause.Object, "x", "spec", "forgotten"))
	if _, changes := load(t, pause); !strings.Contains(changes, "forgotten") {
		t.Errorf("a field that the Go type lacks went unnoticed: %q", changes)
	}
}
