package simulation

import (
	"context"
	"encoding/json"
	"errors"
	"reflect"
	"strconv"
	"time"

	jsonpatch "github.com/evanphx/json-patch/v5"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// apiClient serves what the loops ask of an API server. Any other method panics.
type apiClient struct {
	client.Client
	owner *controller
	api   *server
}

// request is one call of a controller.
type request struct {
	by *controller
	// made is when the controller made the call. A freeze can come between that and its landing.
	made                 time.Time
	eviction, patchedPod bool
	// statusPatch is set for a write of the status of a policy, a window or a pause.
	statusPatch bool
}

func resourceOf(object client.Object) schema.GroupResource {
	return schema.GroupResource{Resource: reflect.TypeOf(object).Elem().Name()}
}

func copyInto(into, from client.Object) {
	reflect.ValueOf(into).Elem().Set(reflect.ValueOf(from.DeepCopyObject()).Elem())
}

// shallowCopy is enough for a change that replaces whole fields, since a stored object never changes.
func shallowCopy(object client.Object) client.Object {
	copied := reflect.New(reflect.TypeOf(object).Elem())
	copied.Elem().Set(reflect.ValueOf(object).Elem())
	return copied.Interface().(client.Object)
}

func decode(data []byte, like client.Object) (client.Object, error) {
	object := reflect.New(reflect.TypeOf(like).Elem()).Interface().(client.Object)
	return object, json.Unmarshal(data, object)
}

// overTheWire rounds times and drops empty fields.
func overTheWire(object client.Object) client.Object {
	data, err := json.Marshal(object)
	if err == nil {
		object, err = decode(data, object)
	}
	if err != nil {
		panic(err)
	}
	return object
}

// existing finds the object that a write means, if it meets the preconditions.
func (c *apiClient) existing(object client.Object, only *metav1.Preconditions) (client.Object, error) {
	stored := c.api.stored(object)
	switch {
	case stored == nil:
		return nil, apierrors.NewNotFound(resourceOf(object), object.GetName())
	case only == nil:
	case only.UID != nil && *only.UID != "" && *only.UID != stored.GetUID(),
		only.ResourceVersion != nil && *only.ResourceVersion != stored.GetResourceVersion():
		c.api.seen["conflict on "+resourceOf(object).Resource]++
		return nil, apierrors.NewConflict(resourceOf(object), object.GetName(), errors.New("the object has been modified"))
	}
	return stored, nil
}

func unchangedSince(object client.Object) *metav1.Preconditions {
	return &metav1.Preconditions{UID: new(object.GetUID()), ResourceVersion: new(object.GetResourceVersion())}
}

func (c *apiClient) Get(ctx context.Context, key client.ObjectKey, into client.Object, _ ...client.GetOption) error {
	return c.owner.call(ctx, reading, func() error {
		kindTable := c.api.table(reflect.TypeOf(into))
		i, ok := kindTable.search(key.Namespace, key.Name)
		if !ok {
			return apierrors.NewNotFound(resourceOf(into), key.Name)
		}
		copyInto(into, kindTable.objects[i])
		return nil
	})
}

func (c *apiClient) List(ctx context.Context, list client.ObjectList, options ...client.ListOption) error {
	applied := (&client.ListOptions{}).ApplyOptions(options)
	kind := reflect.PointerTo(reflect.ValueOf(list).Elem().FieldByName("Items").Type().Elem())
	return c.owner.call(ctx, reading, func() error {
		var items []runtime.Object
		for _, object := range c.api.table(kind).objects {
			switch {
			case applied.Namespace != "" && object.GetNamespace() != applied.Namespace:
			case applied.LabelSelector != nil && !applied.LabelSelector.Matches(labels.Set(object.GetLabels())):
			case applied.FieldSelector != nil && !applied.FieldSelector.Matches(podFields{object.(*corev1.Pod)}):
			default:
				items = append(items, object.DeepCopyObject())
			}
		}
		return meta.SetList(list, items)
	})
}

type podFields struct{ *corev1.Pod }

func (p podFields) Has(name string) bool { return name == "spec.nodeName" }
func (p podFields) Get(name string) string {
	if !p.Has(name) {
		panic("the simulation cannot select pods by " + name)
	}
	return p.Spec.NodeName
}

func (c *apiClient) Create(ctx context.Context, object client.Object, _ ...client.CreateOption) error {
	if review, ok := object.(*authorizationv1.SelfSubjectAccessReview); ok {
		return c.owner.call(ctx, reading, func() error {
			review.Status.Allowed = !c.api.drawFault(0.01)
			return nil
		})
	}
	return c.write(ctx, object, func() (client.Object, error) {
		if c.api.stored(object) != nil {
			return nil, apierrors.NewAlreadyExists(resourceOf(object), object.GetName())
		}
		created := overTheWire(object)
		if status := field(created, "Status"); status.IsValid() {
			status.SetZero()
		}
		c.api.create(created)
		return created, nil
	})
}

// write gives the caller the server's answer only if that arrives.
func (c *apiClient) write(ctx context.Context, object client.Object, serve func() (client.Object, error)) error {
	var answer client.Object
	err := c.owner.call(ctx, kindOfWrite(object), func() (err error) {
		answer, err = serve()
		return err
	})
	if err == nil && answer != nil {
		copyInto(object, answer)
	}
	return err
}

func (c *apiClient) Update(ctx context.Context, object client.Object, _ ...client.UpdateOption) error {
	return c.update(ctx, object, func(stored, sent client.Object) client.Object {
		if status := field(sent, "Status"); status.IsValid() {
			status.Set(field(stored, "Status"))
		}
		return sent
	})
}

func (c *apiClient) update(ctx context.Context, object client.Object, merge func(stored, sent client.Object) client.Object) error {
	return c.write(ctx, object, func() (client.Object, error) {
		stored, err := c.existing(object, unchangedSince(object))
		if err != nil {
			return nil, err
		}
		merged := merge(stored, overTheWire(object))
		if !reflect.DeepEqual(merged, stored) {
			c.api.replace(merged)
		}
		return merged, nil
	})
}

func (c *apiClient) Patch(ctx context.Context, object client.Object, patch client.Patch, options ...client.PatchOption) error {
	data, err := patch.Data(object)
	if err != nil {
		return err
	}
	applied := (&client.PatchOptions{}).ApplyOptions(options)
	if len(applied.DryRun) > 0 {
		return c.owner.call(ctx, reading, func() error { return nil })
	}
	return c.write(ctx, object, func() (client.Object, error) {
		stored, err := c.existing(object, nil)
		if err != nil {
			return nil, err
		}
		patched, err := applyMergePatch(stored, data)
		if err != nil {
			return nil, err
		}
		if _, err := c.existing(object, unchangedSince(patched)); err != nil {
			return nil, err
		}
		if node, ok := patched.(*corev1.Node); ok && node.Spec.Unschedulable != stored.(*corev1.Node).Spec.Unschedulable {
			setCordon(node, node.Spec.Unschedulable, applied.FieldManager)
		}
		c.api.replace(patched)
		return patched, nil
	})
}

func applyMergePatch(object client.Object, patch []byte) (client.Object, error) {
	data, err := json.Marshal(object)
	if err == nil {
		data, err = jsonpatch.MergePatch(data, patch)
	}
	if err != nil {
		return nil, err
	}
	return decode(data, object)
}

// setCordon also records who manages the field, as the API server does when its value changes.
func setCordon(node *corev1.Node, on bool, manager string) {
	node.Spec.Unschedulable = on
	node.ManagedFields = nil
	if on {
		entry := metav1.ManagedFieldsEntry{Manager: manager}
		if err := json.Unmarshal([]byte(`{"fieldsV1":{"f:spec":{"f:unschedulable":{}}}}`), &entry); err != nil {
			panic(err)
		}
		node.ManagedFields = []metav1.ManagedFieldsEntry{entry}
	}
}

func (c *apiClient) Delete(ctx context.Context, object client.Object, options ...client.DeleteOption) error {
	applied := (&client.DeleteOptions{}).ApplyOptions(options)
	return c.write(ctx, object, func() (client.Object, error) {
		stored, err := c.existing(object, applied.Preconditions)
		if err != nil {
			return nil, err
		}
		if pod, ok := stored.(*corev1.Pod); ok && (applied.GracePeriodSeconds == nil || *applied.GracePeriodSeconds > 0) {
			c.api.terminate(pod)
		} else {
			c.api.remove(stored)
		}
		return nil, nil
	})
}

func (c *apiClient) Status() client.SubResourceWriter { return statusClient{api: c} }

type statusClient struct {
	client.SubResourceWriter
	api *apiClient
}

func (s statusClient) Update(ctx context.Context, object client.Object, _ ...client.SubResourceUpdateOption) error {
	return s.api.update(ctx, object, func(stored, sent client.Object) client.Object {
		merged := shallowCopy(stored)
		field(merged, "Status").Set(field(sent, "Status"))
		return merged
	})
}

// Patch serves the JSON patches with which the loops write a status: tests of the object's identity, and then
// the whole status. A general JSON patch library would make every run much slower.
func (s statusClient) Patch(ctx context.Context, object client.Object, patch client.Patch, _ ...client.SubResourcePatchOption) error {
	var operations []patchOperation
	if err := json.Unmarshal(must(patch.Data(object)), &operations); err != nil {
		return err
	}
	server := s.api.api
	return s.api.owner.call(ctx, reporting, func() error {
		stored, err := s.api.existing(object, nil)
		if err != nil {
			return err
		}
		patched := shallowCopy(stored)
		for _, operation := range operations {
			if err := operation.apply(patched); err != nil {
				return err
			}
		}
		server.request.statusPatch = true
		server.replace(patched)
		return nil
	})
}

type patchOperation struct {
	Op, Path string
	Value    json.RawMessage
}

func (p patchOperation) apply(object client.Object) error {
	var actual string
	switch p.Op + " " + p.Path {
	case "add /status":
		status := field(object, "Status")
		status.SetZero()
		return json.Unmarshal(p.Value, status.Addr().Interface())
	case "test /metadata/uid":
		actual = strconv.Quote(string(object.GetUID()))
	case "test /metadata/generation":
		actual = strconv.FormatInt(object.GetGeneration(), 10)
	default:
		panic("the simulation cannot " + p.Op + " " + p.Path)
	}
	if actual != string(p.Value) {
		return apierrors.NewInvalid(schema.GroupKind{}, object.GetName(), nil)
	}
	return nil
}

func (c *apiClient) SubResource(string) client.SubResourceClient { return evictionClient{api: c} }

type evictionClient struct {
	client.SubResourceClient
	api *apiClient
}

func (e evictionClient) Create(ctx context.Context, pod, eviction client.Object, options ...client.SubResourceCreateOption) error {
	if len((&client.SubResourceCreateOptions{}).ApplyOptions(options).DryRun) > 0 {
		return e.api.owner.call(ctx, reading, func() error { return nil })
	}
	server := e.api.api
	return e.api.write(ctx, pod, func() (client.Object, error) {
		stored, err := e.api.existing(pod, eviction.(*policyv1.Eviction).DeleteOptions.Preconditions)
		if err != nil {
			return nil, err
		}
		server.request.eviction = true
		return nil, server.evict(stored.(*corev1.Pod))
	})
}

// evict lowers the PDB's disruptionsAllowed at once. Only the world's disruption controller raises it again.
func (s *server) evict(pod *corev1.Pod) error {
	pdb := named[*policyv1.PodDisruptionBudget](s, pod.Namespace, pod.Labels[labelApp])
	if pdb != nil && pod.Status.Phase == corev1.PodRunning && pod.DeletionTimestamp == nil {
		status := pdb.Status
		switch {
		case !podReady(pod) && status.DesiredHealthy > 0 && status.CurrentHealthy >= status.DesiredHealthy:
		case status.DisruptionsAllowed > 0:
			edit(s, pdb, func(pdb *policyv1.PodDisruptionBudget) { pdb.Status.DisruptionsAllowed-- })
		default:
			s.seen["eviction refused"]++
			refusal := apierrors.NewTooManyRequests("Cannot evict pod as it would violate the pod's disruption budget.", 0)
			refusal.ErrStatus.Details.Causes = []metav1.StatusCause{{Type: policyv1.DisruptionBudgetCause}}
			return refusal
		}
	}
	s.terminate(pod)
	return nil
}

func (s *server) terminate(pod *corev1.Pod) {
	if pod.DeletionTimestamp == nil {
		edit(s, pod, func(pod *corev1.Pod) { pod.DeletionTimestamp = new(wholeSecond(time.Now().Add(30 * time.Second))) })
	}
}
