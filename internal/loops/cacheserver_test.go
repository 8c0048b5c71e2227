package loops

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// watchServer serves reads and watches in a synctest bubble. Any write by the controller panics.
type watchServer struct {
	client.WithWatch
	mu sync.Mutex
	// objects are in the order of their names, and events in that of their versions.
	objects []client.Object
	events  []timedEvent
	version int
	// faults, lists and reads are by kind. lists has the times of whole lists, and reads counts all other requests.
	faults map[string]watchFault
	lists  map[string][]time.Time
	reads  map[string]int
	// latency delays every request, and lag every event.
	latency, lag time.Duration
}

type timedEvent struct {
	watch.Event
	at time.Time
}

type watchFault int

const (
	healthy watchFault = iota
	// silent sends nothing, and stays open.
	silent
	// swallows sends nothing, but is closed on time.
	swallows
	hangs
	refused
	throttled
	endsInError
	endsAtOnce
	// listHangs is silent, and the next whole list never answers.
	listHangs
)

func kindOf(object runtime.Object) string {
	return strings.TrimSuffix(reflect.TypeOf(object).Elem().Name(), "List")
}

func (s *watchServer) locked(do func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	do()
}

func (s *watchServer) setFault(kind string, fault watchFault) {
	s.locked(func() { s.faults[kind] = fault })
}

// write stores or deletes an object. An event that is lost is never sent to any watch.
func (s *watchServer) write(eventType watch.EventType, object client.Object, lost bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.version++
	object = object.DeepCopyObject().(client.Object)
	object.SetUID(types.UID(object.GetName()))
	object.SetResourceVersion(strconv.Itoa(s.version))
	s.objects = slices.DeleteFunc(s.objects, func(old client.Object) bool { return old.GetName() == object.GetName() })
	if eventType != watch.Deleted {
		s.objects = append(s.objects, object)
		slices.SortFunc(s.objects, func(a, b client.Object) int { return strings.Compare(a.GetName(), b.GetName()) })
	}
	if !lost {
		s.events = append(s.events, timedEvent{watch.Event{Type: eventType, Object: object}, time.Now()})
	}
}

func (s *watchServer) Get(_ context.Context, key client.ObjectKey, into client.Object, _ ...client.GetOption) error {
	defer time.Sleep(s.latency)
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, object := range s.objects {
		if object.GetName() == key.Name {
			reflect.ValueOf(into).Elem().Set(reflect.ValueOf(object.DeepCopyObject()).Elem())
			return nil
		}
	}
	return apierrors.NewNotFound(schema.GroupResource{}, key.Name)
}

// List has the name of a page's last object for a continue token.
func (s *watchServer) List(ctx context.Context, list client.ObjectList, options ...client.ListOption) error {
	request := new(client.ListOptions).ApplyOptions(options).AsListOptions()
	if mustHang := s.countList(kindOf(list), request); mustHang {
		<-ctx.Done()
		return ctx.Err()
	}
	defer time.Sleep(s.latency)
	s.mu.Lock()
	defer s.mu.Unlock()
	selector := fields.ParseSelectorOrDie(request.FieldSelector)
	var items []runtime.Object
	for _, object := range s.objects {
		name := object.GetName()
		if kindOf(object) != kindOf(list) || name <= request.Continue || !selector.Matches(selectableFields(object)) {
			continue
		}
		items = append(items, object.DeepCopyObject())
		if int64(len(items)) == request.Limit {
			list.SetContinue(name)
			break
		}
	}
	list.SetResourceVersion(strconv.Itoa(s.version))
	return meta.SetList(list, items)
}

func selectableFields(object client.Object) fields.Set {
	set := fields.Set{metav1.ObjectNameField: object.GetName()}
	if pod, isPod := object.(*corev1.Pod); isPod {
		set["spec.nodeName"] = pod.Spec.NodeName
	}
	return set
}

func (s *watchServer) countList(kind string, request *metav1.ListOptions) (mustHang bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if request.Limit <= probePageSize || request.Continue != "" {
		s.reads[kind]++
		return false
	}
	s.lists[kind] = append(s.lists[kind], time.Now())
	if s.faults[kind] == listHangs {
		s.faults[kind] = healthy
		return true
	}
	return false
}

func (s *watchServer) Watch(ctx context.Context, list client.ObjectList, options ...client.ListOption) (watch.Interface, error) {
	kind := kindOf(list)
	request := new(client.ListOptions).ApplyOptions(options).Raw
	closesAt := time.Now().Add(time.Duration(*request.TimeoutSeconds) * time.Second)
	time.Sleep(s.latency)
	var fault watchFault
	s.locked(func() {
		s.reads[kind]++
		fault = s.faults[kind]
	})
	switch fault {
	case hangs:
		<-ctx.Done()
		return nil, ctx.Err()
	case refused:
		return nil, apierrors.NewForbidden(schema.GroupResource{}, "", errors.New("no right"))
	case throttled:
		return nil, apierrors.NewTooManyRequests("slow down", 1)
	case endsAtOnce:
		return watch.NewEmptyWatch(), nil
	}
	stream := watch.NewRaceFreeFake()
	if fault == endsInError {
		stream.Error(&apierrors.NewInternalError(errors.New("etcd is unwell")).ErrStatus)
		return stream, nil
	}
	from, err := strconv.Atoi(request.ResourceVersion)
	go s.serveWatch(ctx, stream, kind, from, closesAt)
	return stream, err
}

func (s *watchServer) serveWatch(ctx context.Context, stream *watch.RaceFreeFakeWatcher, kind string, sent int, closesAt time.Time) {
	defer stream.Stop()
	isDead := false
	for isDead || time.Now().Before(closesAt) {
		s.locked(func() {
			fault := s.faults[kind]
			isDead = isDead || fault == silent || fault == listHangs
			for _, event := range s.events {
				version, _ := strconv.Atoi(event.Object.(client.Object).GetResourceVersion())
				if fault == healthy && !isDead && kindOf(event.Object) == kind && version > sent && time.Since(event.at) >= s.lag {
					stream.Action(event.Type, event.Object.DeepCopyObject())
					sent = version
				}
			}
		})
		select {
		case <-ctx.Done():
			return
		case <-time.After(500 * time.Millisecond):
		}
	}
}
