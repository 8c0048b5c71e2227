package simulation

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// server is the API server's storage. A stored object never changes, so watchers can share it.
type server struct {
	*run
	tables map[reflect.Type]*table
	// order has the tables as they were made, since ranging over the map would not be repeatable.
	order         []*table
	version, uids int
	// request is the controller's request that is being served, or nil while the world acts.
	request *request
}

// table has the objects of one kind, sorted by namespace and name.
type table struct {
	index   int
	objects []client.Object
}

// change is one write. old is nil for a creation, and now for a deletion.
type change struct {
	at       time.Time
	old, now client.Object
}

func (c change) object() client.Object {
	if c.now != nil {
		return c.now
	}
	return c.old
}

func newServer(r *run) *server { return &server{run: r, tables: map[reflect.Type]*table{}} }

func (s *server) table(kind reflect.Type) *table {
	t := s.tables[kind]
	if t == nil {
		t = &table{index: len(s.order)}
		s.tables[kind], s.order = t, append(s.order, t)
	}
	return t
}

func (t *table) search(namespace, name string) (int, bool) {
	return slices.BinarySearchFunc(t.objects, name, func(o client.Object, name string) int {
		return cmp.Or(cmp.Compare(o.GetNamespace(), namespace), cmp.Compare(o.GetName(), name))
	})
}

// stored gives the object of the same kind and name, or nil.
func (s *server) stored(like client.Object) client.Object {
	t := s.table(reflect.TypeOf(like))
	if i, ok := t.search(like.GetNamespace(), like.GetName()); ok {
		return t.objects[i]
	}
	return nil
}

// create takes the object over. One that has a creation time keeps it, so that nodes can be old.
func (s *server) create(object client.Object) {
	s.uids++
	object.SetUID(types.UID(fmt.Sprintf("uid-%d", s.uids)))
	object.SetGeneration(1)
	if object.GetCreationTimestamp().Time.IsZero() {
		object.SetCreationTimestamp(wholeSecond(time.Now()))
	}
	t := s.table(reflect.TypeOf(object))
	i, exists := t.search(object.GetNamespace(), object.GetName())
	if exists {
		panic("the simulation made " + describe(object) + " twice")
	}
	t.objects = slices.Insert(t.objects, i, object)
	s.publish(t, nil, object)
}

func (s *server) replace(object client.Object) {
	t := s.table(reflect.TypeOf(object))
	i, _ := t.search(object.GetNamespace(), object.GetName())
	old := t.objects[i]
	if spec := field(old, "Spec"); spec.IsValid() && !equality.Semantic.DeepEqual(spec.Interface(), field(object, "Spec").Interface()) {
		object.SetGeneration(old.GetGeneration() + 1)
	}
	t.objects[i] = object
	s.publish(t, old, object)
}

// remove does nothing if the object has gone, or has been replaced by a namesake.
func (s *server) remove(object client.Object) {
	t := s.table(reflect.TypeOf(object))
	if i, ok := t.search(object.GetNamespace(), object.GetName()); ok && t.objects[i].GetUID() == object.GetUID() {
		old := t.objects[i]
		t.objects = slices.Delete(t.objects, i, i+1)
		s.publish(t, old, nil)
	}
}

func (s *server) publish(t *table, old, now client.Object) {
	if s.version++; now != nil {
		now.SetResourceVersion(strconv.Itoa(s.version))
	}
	c := change{time.Now(), old, now}
	if s.trace != nil {
		s.traceChange(c)
	}
	s.oracle.observe(c, s.request)
	s.world.react(c)
	for _, each := range s.controllers {
		each.cache.enqueue(t.index, c)
	}
}

func field(object client.Object, name string) reflect.Value {
	return reflect.ValueOf(object).Elem().FieldByName(name)
}

func wholeSecond(t time.Time) metav1.Time { return metav1.NewTime(t.Truncate(time.Second)) }

func all[T client.Object](s *server) []T {
	objects := s.table(reflect.TypeFor[T]()).objects
	typed := make([]T, len(objects))
	for i, object := range objects {
		typed[i] = object.(T)
	}
	return typed
}

func where[T client.Object](s *server, keep func(T) bool) []T {
	return slices.DeleteFunc(all[T](s), func(object T) bool { return !keep(object) })
}

// named gives nil if there is no such object.
func named[T client.Object](s *server, namespace, name string) (object T) {
	t := s.table(reflect.TypeFor[T]())
	if i, ok := t.search(namespace, name); ok {
		object = t.objects[i].(T)
	}
	return object
}

// latest gives the object as it now is, and false if it has gone.
func latest[T client.Object](s *server, object T) (T, bool) {
	current, ok := s.stored(object).(T)
	return current, ok && current.GetUID() == object.GetUID()
}

// edit changes an object, if it is still there.
func edit[T client.Object](s *server, object T, alter func(T)) {
	if current, ok := latest(s, object); ok {
		changed := current.DeepCopyObject().(T)
		alter(changed)
		s.replace(changed)
	}
}
