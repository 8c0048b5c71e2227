package snapshot

import (
	"fmt"
	"reflect"
	"time"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
	"github.com/ebbtide-dev/ebbtide/internal/state/policy"
)

// ruleVersion is a window, policy or pause as last seen, and when its spec last changed.
type ruleVersion struct {
	latest policy.Object
	edited time.Time
}

// Rules gives the windows, policies and pauses. The result never changes, and may be kept.
func (s *Snapshot) Rules() *policy.Rules {
	// Readers compare the pointer to learn of an edit, so those that race here must all get the same one.
	if s.rules.Load() == nil {
		s.rules.CompareAndSwap(nil, s.set.Rules())
	}
	return s.rules.Load()
}

// Latest gives a window, policy or pause with its newest status. Rules keeps it as it was when last edited.
func Latest[T policy.Object](s *Snapshot, object T) T {
	latest, ok := s.versions[ruleKey(object)].latest.(T)
	if ok && latest.GetUID() == object.GetUID() {
		return latest
	}
	return object
}

func (s *Snapshot) putRule(object policy.Object, now time.Time) Change {
	key := ruleKey(object)
	if old, ok := s.versions[key]; ok && sameSpec(old.latest, object) {
		s.versions[key] = ruleVersion{latest: object, edited: old.edited}
		wasWritten := old.latest.GetResourceVersion() != object.GetResourceVersion()
		return changeIf(wasWritten, Change{Kind: StatusChanged, Namespace: object.GetNamespace(), Owner: object.GetUID()})
	}
	if isRule := s.set.Put(object); !isRule {
		return Change{}
	}
	s.rules.Store(nil)
	s.versions[key] = ruleVersion{latest: object, edited: now}
	return ruleChange(object)
}

func (s *Snapshot) removeRule(object policy.Object) Change {
	if isRule := s.set.Remove(object); !isRule {
		return Change{}
	}
	s.rules.Store(nil)
	delete(s.versions, ruleKey(object))
	return ruleChange(object)
}

func ruleKey(object policy.Object) string {
	return fmt.Sprintf("%T %s/%s", object, object.GetNamespace(), object.GetName())
}

func ruleChange(object policy.Object) Change {
	switch object.(type) {
	case *v1alpha1.PodCleanupPolicy, *v1alpha1.ClusterPodCleanupPolicy:
		return Change{Kind: PodRulesChanged}
	}
	return Change{Kind: NodeRulesChanged}
}

// sameSpec looks at the spec itself too, since a copy that was edited in a file keeps its generation.
func sameSpec(a, b policy.Object) bool {
	if a.GetUID() != b.GetUID() || a.GetGeneration() != b.GetGeneration() {
		return false
	}
	return reflect.DeepEqual(specOf(a).Interface(), specOf(b).Interface())
}

func specOf(object policy.Object) reflect.Value {
	return reflect.ValueOf(object).Elem().FieldByName("Spec")
}
