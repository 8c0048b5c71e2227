package freshness

import (
	"context"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Observe gives a client that compares what the API server answers with the snapshot. It makes no
// request of its own. Don't call it while reading or writing the snapshot.
func (t *Tracker) Observe(live client.Client) client.Client {
	return observer{Client: live, tracker: t}
}

type observer struct {
	client.Client
	tracker *Tracker
}

func (o observer) Get(ctx context.Context, key client.ObjectKey, object client.Object, options ...client.GetOption) error {
	err := o.Client.Get(ctx, key, object, options...)
	o.observeAnswer(key, object, err)
	return err
}

func (o observer) Create(ctx context.Context, object client.Object, options ...client.CreateOption) error {
	err := o.Client.Create(ctx, object, options...)
	o.observeAnswer(nameOf(object), object, err)
	return err
}

func (o observer) Update(ctx context.Context, object client.Object, options ...client.UpdateOption) error {
	err := o.Client.Update(ctx, object, options...)
	o.observeAnswer(nameOf(object), object, err)
	return err
}

func (o observer) Patch(ctx context.Context, object client.Object, patch client.Patch, options ...client.PatchOption) error {
	err := o.Client.Patch(ctx, object, patch, options...)
	o.observeAnswer(nameOf(object), object, err)
	return err
}

func (o observer) observeAnswer(name types.NamespacedName, object client.Object, err error) {
	kind := o.tracker.KindOf(object)
	switch {
	case kind == nil || name.Name == "":
	case err == nil:
		kind.compare(name, parseVersion(object.GetResourceVersion()), absent)
	case apierrors.IsNotFound(err):
		kind.compare(name, absent, absent)
	}
}

func (o observer) List(ctx context.Context, list client.ObjectList, options ...client.ListOption) error {
	if err := o.Client.List(ctx, list, options...); err != nil {
		return err
	}
	kind := o.tracker.Kind(strings.TrimSuffix(kindName(list), "List"))
	if kind == nil {
		return nil
	}
	answer := scopeOf(new(client.ListOptions).ApplyOptions(options))
	err := meta.EachListItem(list, func(item runtime.Object) error {
		answer.objects = append(answer.objects, item.(metav1.Object))
		return nil
	})
	if err != nil {
		return err
	}
	kind.compareList(answer)
	return nil
}

// scopeOf says which objects the answer to a request must have, where that can be told without whole objects.
func scopeOf(request *client.ListOptions) (scope liveList) {
	switch {
	case request.LabelSelector != nil || request.Limit > 0 || request.Continue != "":
	case request.FieldSelector == nil:
		scope.covers = func(name types.NamespacedName) bool {
			return request.Namespace == "" || name.Namespace == request.Namespace
		}
	case request.Namespace == "" && len(request.FieldSelector.Requirements()) == 1:
		scope.node, _ = request.FieldSelector.RequiresExactMatch("spec.nodeName")
	}
	return scope
}
