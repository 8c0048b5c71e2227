package store

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/url"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
	"github.com/ebbtide-dev/ebbtide/internal/state/snapshot"
)

// server serves lists one object to a page. Its watches tell only what a test sends.
type server struct {
	client.WithWatch
	mu      sync.Mutex
	objects []runtime.Object
	// fails has, by kind, the error for the last page.
	fails   map[string]error
	watches map[string]*watch.RaceFreeFakeWatcher
}

func kindOf(object runtime.Object) string {
	name := reflect.TypeOf(object).Elem().Name()
	if u, ok := object.(*unstructured.UnstructuredList); ok {
		name = u.GetKind()
	}
	return strings.TrimSuffix(name, "List")
}

func (s *server) List(_ context.Context, list client.ObjectList, options ...client.ListOption) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	items := slices.DeleteFunc(slices.Clone(s.objects), func(o runtime.Object) bool { return kindOf(o) != kindOf(list) })
	token := new(client.ListOptions).ApplyOptions(options).Continue
	// The continue token has one character for each object that was served.
	items = items[len(token):]
	if len(items) > 1 {
		items = items[:1]
		list.SetContinue(token + "x")
	} else if err := s.fails[kindOf(list)]; err != nil {
		return err
	}
	list.SetResourceVersion("1")
	return meta.SetList(list, items)
}

func (s *server) Watch(_ context.Context, list client.ObjectList, options ...client.ListOption) (watch.Interface, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	stream := watch.NewRaceFreeFake()
	s.watches[kindOf(list)] = stream
	seconds := *new(client.ListOptions).ApplyOptions(options).Raw.TimeoutSeconds
	time.AfterFunc(time.Duration(seconds)*time.Second, stream.Stop)
	return stream, nil
}

// change does something to the server, and lets a minute of the bubble's time pass.
func (s *server) change(do func()) {
	s.mu.Lock()
	do()
	s.mu.Unlock()
	time.Sleep(time.Minute)
	synctest.Wait()
}

// expire ends every watch as one that has fallen too far behind.
func (s *server) expire() {
	for _, w := range s.watches {
		w.Error(&apierrors.NewResourceExpired("too old").ErrStatus)
	}
}

// run starts a store in a synctest bubble. The channel gives the result of Run.
func run(t *testing.T, s *server) (*Store, <-chan error) {
	s.watches = map[string]*watch.RaceFreeFakeWatcher{}
	store := &Store{Client: s, Clock: clock.RealClock{}}
	ended := make(chan error, 1)
	go func() { ended <- store.Run(t.Context()) }()
	s.change(func() {})
	return store, ended
}

func synced(store *Store) bool {
	select {
	case <-store.Synced():
		return true
	default:
		return false
	}
}

// object takes a name such as "a#2", which is the UID of an object named a.
func object[T client.Object](o T, uid string) T {
	name, _, _ := strings.Cut(uid, "#")
	o.SetName(name)
	o.SetUID(types.UID(uid))
	o.SetResourceVersion("2")
	return o
}

func contents(store *Store) (uids []string) {
	store.Read(func(s *snapshot.Snapshot) {
		for pod := range s.Namespace("").Pods() {
			uids = append(uids, pod.UID.String())
		}
		for _, n := range s.Nodes {
			uids = append(uids, string(n.UID))
		}
		for uid := range s.Workloads {
			uids = append(uids, string(uid))
		}
		for uid := range s.Jobs {
			uids = append(uids, string(uid))
		}
		for _, pause := range s.Rules().Pauses {
			uids = append(uids, string(pause.Object.UID))
		}
	})
	slices.Sort(uids)
	return uids
}

func TestANewListRemovesWhatWasDeletedUnseen(t *testing.T) {
	for _, kind := range []client.Object{&corev1.Pod{}, &corev1.Node{}, &appsv1.ReplicaSet{}, &batchv1.Job{}, &v1alpha1.DisruptionPause{}} {
		t.Run(kindOf(kind), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				objects := func(uids ...string) (all []runtime.Object) {
					for _, uid := range uids {
						all = append(all, object(kind.DeepCopyObject().(client.Object), uid))
					}
					return all
				}
				s := &server{objects: objects("deleted", "gone", "replaced#1", "stays")}
				store, _ := run(t, s)
				step := func(what string, do func(), want ...string) {
					s.change(do)
					if !slices.Equal(contents(store), want) {
						t.Errorf("after %s: got %v, want %v", what, contents(store), want)
					}
				}
				step("events", func() {
					s.watches[kindOf(kind)].Delete(objects("deleted")[0])
					s.watches[kindOf(kind)].Add(objects("added")[0])
				}, "added", "gone", "replaced#1", "stays")
				step("a list that breaks off", func() {
					s.objects = objects("new", "stays")
					s.fails = map[string]error{kindOf(kind): errors.New("reset")}
					s.expire()
				}, "added", "gone", "new", "replaced#1", "stays")
				step("a list whose token expires", func() {
					s.fails[kindOf(kind)] = apierrors.NewResourceExpired("the continue token is too old")
				}, "added", "gone", "new", "replaced#1", "stays")
				step("a whole list", func() {
					s.objects = objects("replaced#2", "stays")
					s.fails = nil
				}, "replaced#2", "stays")
			})
		})
	}
}

func TestANewListRemovesVolumesAndAttachmentsThatWereDeletedUnseen(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		volumeOf := func(name string) []runtime.Object {
			claimed := corev1.PersistentVolumeSpec{ClaimRef: &corev1.ObjectReference{Name: name}}
			return []runtime.Object{object(&corev1.PersistentVolume{Spec: claimed}, name), object(&storagev1.VolumeAttachment{}, name)}
		}
		s := &server{objects: append(volumeOf("gone"), volumeOf("stays")...)}
		store, _ := run(t, s)
		s.change(func() {
			s.objects = volumeOf("stays")
			s.expire()
		})

		pod := &corev1.Pod{}
		for _, claim := range []string{"gone", "stays"} {
			source := corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim}}
			pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{VolumeSource: source})
		}
		store.Read(func(snap *snapshot.Snapshot) {
			volumes := snap.VolumesOf(snapshot.NewPod(pod, time.Now()).Shape)
			attachments := slices.Collect(maps.Keys(snap.Attachments))
			if len(volumes) != 1 || volumes[0].Name != "stays" || !slices.Equal(attachments, []string{"stays"}) {
				t.Errorf("the snapshot has the volumes %v and the attachments %v", volumes, attachments)
			}
		})
	})
}

func TestAGapInWatchingPodsRestartsTheEmptyTimers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &server{}
		store, _ := run(t, s)
		gap := time.Now()
		s.change(s.expire)
		store.Read(func(snap *snapshot.Snapshot) {
			if snap.Since.Before(gap) {
				t.Errorf("observed since %v, before the gap at %v", snap.Since, gap)
			}
		})
	})
}

var forbidden = apierrors.NewForbidden(schema.GroupResource{}, "", errors.New("no right"))

func TestMissingCRDsEndTheRun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, ended := run(t, &server{fails: map[string]error{"Ledger": &meta.NoKindMatchError{}}})
		if err := Explain(<-ended); synced(store) || !strings.HasPrefix(err.Error(), "the cluster lacks Ebbtide's CRDs") {
			t.Errorf("synced %t, error %v", synced(store), err)
		}
	})
}

func TestAnOptionalKindThatFailsDoesNotHoldUpTheRest(t *testing.T) {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{OwnerReferences: []metav1.OwnerReference{{APIVersion: "karpenter.sh/v1", Kind: "NodeClaim", Name: "a"}}}}
	for _, failure := range []error{forbidden, apierrors.NewInternalError(errors.New("the conversion webhook is down"))} {
		synctest.Test(t, func(t *testing.T) {
			s := &server{objects: []runtime.Object{node}, fails: map[string]error{"NodeClaim": failure}}
			store, _ := run(t, s)
			unseen := func() (why string) {
				store.Read(func(s *snapshot.Snapshot) { why = s.Unseen["NodeClaim"] })
				return why
			}
			if !synced(store) || !strings.Contains(unseen(), failure.Error()) {
				t.Errorf("%v: synced %t, unseen %q", failure, synced(store), unseen())
			}
			s.change(func() { s.fails = nil })
			if unseen() != "" {
				t.Errorf("once it works: unseen %q", unseen())
			}
		})
	}
}

func TestCronJobsAreWatchedOnceAPolicyNamesOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &server{objects: []runtime.Object{object(&batchv1.CronJob{}, "reboot")}}
		store, _ := run(t, s)
		cronJobs := func() (names []string) {
			store.Read(func(s *snapshot.Snapshot) { names = slices.Collect(maps.Keys(s.CronJobs)) })
			return names
		}
		before := cronJobs()
		s.change(func() {
			s.watches["NodeRotationPolicy"].Add(object(&v1alpha1.NodeRotationPolicy{Spec: v1alpha1.NodeRotationPolicySpec{Retire: &v1alpha1.Retire{CronJob: "reboot"}}}, "p"))
		})
		if len(before) != 0 || len(cronJobs()) != 1 {
			t.Errorf("CronJobs before: %v, after: %v", before, cronJobs())
		}
	})
}

func TestLoadReadsEveryPageOrFails(t *testing.T) {
	s := &server{objects: []runtime.Object{object(&corev1.Node{}, "a"), object(&corev1.Node{}, "b")}}
	if snap, err := Load(t.Context(), s, time.Now()); err != nil || len(snap.Nodes) != 2 {
		t.Errorf("got %+v, %v", snap, err)
	}
	s.fails = map[string]error{"PodDisruptionBudget": forbidden}
	if _, err := Load(t.Context(), s, time.Now()); !errors.Is(err, forbidden) {
		t.Errorf("with no right to read PDBs: %v", err)
	}
}

func TestAnUnreachableServerIsOnePlainLine(t *testing.T) {
	err := fmt.Errorf("listing: %w", &url.Error{Op: "Get", URL: "https://api.invalid:6443/apis?limit=500", Err: &net.OpError{Op: "dial", Err: errors.New("refused")}})
	if got := Explain(err).Error(); got != "cannot reach the API server at https://api.invalid:6443: dial: refused" {
		t.Error(got)
	}
}
