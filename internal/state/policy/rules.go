package policy

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
	"github.com/ebbtide-dev/ebbtide/schedule"
)

// Set collects compiled objects as they change. Its zero value is empty.
type Set struct {
	windows         map[string]*Window
	nodePolicies    map[string]*NodePolicy
	cleanupPolicies map[string]*CleanupPolicy
	pauses          map[string]*Pause
}

// Put adds or replaces an object. It reports false for a kind that is not a window, policy or pause.
func (s *Set) Put(object runtime.Object) bool {
	if s.windows == nil {
		*s = Set{
			windows:         map[string]*Window{},
			nodePolicies:    map[string]*NodePolicy{},
			cleanupPolicies: map[string]*CleanupPolicy{},
			pauses:          map[string]*Pause{},
		}
	}
	switch o := object.(type) {
	case *v1alpha1.MaintenanceWindow:
		s.windows[o.Name] = CompileWindow(o)
	case *v1alpha1.NodeRotationPolicy:
		s.nodePolicies[o.Name] = CompileNodePolicy(o)
	case *v1alpha1.PodCleanupPolicy:
		s.cleanupPolicies[o.Namespace+"/"+o.Name] = CompileCleanupPolicy(o)
	case *v1alpha1.ClusterPodCleanupPolicy:
		s.cleanupPolicies[o.Name] = CompileClusterCleanupPolicy(o)
	case *v1alpha1.DisruptionPause:
		s.pauses[o.Name] = CompilePause(o)
	default:
		return false
	}
	return true
}

// Remove takes an object out. It reports false for a kind that is not a window, policy or pause.
func (s *Set) Remove(object runtime.Object) bool {
	switch o := object.(type) {
	case *v1alpha1.MaintenanceWindow:
		delete(s.windows, o.Name)
	case *v1alpha1.NodeRotationPolicy:
		delete(s.nodePolicies, o.Name)
	case *v1alpha1.PodCleanupPolicy:
		delete(s.cleanupPolicies, o.Namespace+"/"+o.Name)
	case *v1alpha1.ClusterPodCleanupPolicy:
		delete(s.cleanupPolicies, o.Name)
	case *v1alpha1.DisruptionPause:
		delete(s.pauses, o.Name)
	default:
		return false
	}
	return true
}

// Rules is an unchanging view of a Set, with each policy's windows looked up.
type Rules struct {
	Windows map[string]*Window
	// NodePolicies and CleanupPolicies are in order of ownership: the first that matches owns.
	NodePolicies    []*NodePolicy
	CleanupPolicies []*CleanupPolicy
	Pauses          []*Pause

	// mu guards the remembered results of Hours and Intersect.
	mu            sync.Mutex
	hours         map[string]*Hours
	intersections map[string]*schedule.Calendar
}

// Rules resolves the set as it now is.
func (s *Set) Rules() *Rules {
	r := &Rules{Windows: maps.Clone(s.windows), hours: map[string]*Hours{}}
	for _, compiled := range s.nodePolicies {
		p := *compiled
		p.Hours = r.Hours(toStrings(p.Object.Spec.Windows)...)
		p.Problems = p.Hours.appendProblems(p.Problems, p.Limits.PerWindow.IsSet())
		r.NodePolicies = append(r.NodePolicies, &p)
	}
	slices.SortFunc(r.NodePolicies, compareNodePolicies)
	for _, compiled := range s.cleanupPolicies {
		p := *compiled
		p.Hours = r.Hours(p.Windows...)
		p.Problems = p.Hours.appendProblems(p.Problems, p.CountsOpenings())
		r.CleanupPolicies = append(r.CleanupPolicies, &p)
	}
	slices.SortFunc(r.CleanupPolicies, compareCleanupPolicies)
	for _, name := range slices.Sorted(maps.Keys(s.pauses)) {
		r.Pauses = append(r.Pauses, s.pauses[name])
	}
	return r
}

// compareNodePolicies puts the highest priority first, and then goes by name.
func compareNodePolicies(a, b *NodePolicy) int {
	return cmp.Or(
		cmp.Compare(b.Object.Spec.Priority, a.Object.Spec.Priority),
		cmp.Compare(a.Name, b.Name),
	)
}

// compareCleanupPolicies puts namespaced policies first, then the longest TTL, and then goes by name.
func compareCleanupPolicies(a, b *CleanupPolicy) int {
	return cmp.Or(
		FalseFirst(a.Namespace == "", b.Namespace == ""),
		cmp.Compare(b.TTL, a.TTL),
		cmp.Compare(a.Name, b.Name),
	)
}

// Hours takes the named windows together.
func (r *Rules) Hours(names ...string) *Hours {
	key := strings.Join(names, ",")
	r.mu.Lock()
	defer r.mu.Unlock()
	hours := r.hours[key]
	if hours == nil {
		hours = resolveHours(names, r.Windows)
		r.hours[key] = hours
	}
	return hours
}

// Intersect gives the calendar that is open while all of the parts are. It is kept, along with the answers
// that it remembers, since working out that two windows never overlap is slow.
func (r *Rules) Intersect(parts []*schedule.Calendar) *schedule.Calendar {
	if len(parts) == 1 {
		return parts[0]
	}
	var key []byte
	for _, part := range parts {
		key = fmt.Appendf(key, "%p", part)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	intersection := r.intersections[string(key)]
	if intersection == nil {
		if r.intersections == nil || len(r.intersections) >= maxIntersections {
			r.intersections = map[string]*schedule.Calendar{}
		}
		intersection = schedule.Intersect(parts...)
		r.intersections[string(key)] = intersection
	}
	return intersection
}

// maxIntersections bounds how many results of Intersect are kept.
const maxIntersections = 1 << 14

// NodePolicy finds a NodeRotationPolicy, or gives nil.
func (r *Rules) NodePolicy(name string) *NodePolicy {
	if i := slices.IndexFunc(r.NodePolicies, func(p *NodePolicy) bool { return p.Name == name }); i >= 0 {
		return r.NodePolicies[i]
	}
	return nil
}

// CleanupPolicy finds a clean-up policy, or gives nil.
func (r *Rules) CleanupPolicy(name string) *CleanupPolicy {
	if i := slices.IndexFunc(r.CleanupPolicies, func(p *CleanupPolicy) bool { return p.Name == name }); i >= 0 {
		return r.CleanupPolicies[i]
	}
	return nil
}

// Matching gives the node policies that match those labels, dry runs included, in order of ownership.
func (r *Rules) Matching(node labels.Labels) []*NodePolicy {
	var matching []*NodePolicy
	for _, p := range r.NodePolicies {
		if p.Selector.Matches(node) {
			matching = append(matching, p)
		}
	}
	return matching
}

// Unmatched gives the names in a pause that no policy of its targets has.
func (r *Rules) Unmatched(p *Pause) []string {
	return slices.DeleteFunc(slices.Clone(p.Policies), func(name string) bool {
		if p.HasTarget(v1alpha1.TargetNodes) && r.NodePolicy(name) != nil {
			return true
		}
		return p.HasTarget(v1alpha1.TargetPods) && r.CleanupPolicy(name) != nil
	})
}

// FalseFirst orders false before true.
func FalseFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case b:
		return -1
	}
	return 1
}

// UsesStartFirst reports whether some policy has drain.startFirst.
func (r *Rules) UsesStartFirst() bool {
	return slices.ContainsFunc(r.NodePolicies, func(p *NodePolicy) bool { return p.Drain.StartFirst })
}
