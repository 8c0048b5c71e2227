package policy

import (
	"math"
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
	"github.com/ebbtide-dev/ebbtide/budgets"
)

// NoTTL is the TTL of a policy that sets none.
const NoTTL time.Duration = -1

// forever stands in for a time that cannot be read. The longest time wins a pod, and the unreadable one
// may have been the longest, so the invalid policy goes on owning its pods and no other removes them.
const forever time.Duration = math.MaxInt64

// Object is a Kubernetes object.
type Object interface {
	metav1.Object
	runtime.Object
}

// CleanupPolicy is a compiled PodCleanupPolicy or ClusterPodCleanupPolicy.
type CleanupPolicy struct {
	Object Object
	// Name is NAMESPACE/NAME for the namespaced kind.
	Name string
	// Namespace is empty for the cluster kind.
	Namespace string
	DryRun    bool
	// Problems are the policy's own and, in one that came from Rules, those of its windows.
	Problems Problems
	// Warnings name settings that are valid but can match no pod. They hold nothing back.
	Warnings Problems
	// Hours is set in a policy that came from Rules.
	Hours   *Hours
	Windows []string

	Namespaces, Pods labels.Selector
	// SelectorUnreadable is set if either of them has a part that cannot be read. They then match all that they may mean.
	SelectorUnreadable bool
	// Phases is empty for any.
	Phases, OwnerKinds []string
	// A pod must match one of these, unless both are empty.
	Reasons, ContainerReasons []string

	TTL        time.Duration
	KeepLatest int
	// These are budgets.Unlimited where they are not set.
	MaxTerminal, PerWindow, PerSecond int

	Idle *Idle
}

// Idle is a compiled v1alpha1.ClusterIdle.
type Idle struct {
	After time.Duration
	// Query is nil unless a cluster policy asks Prometheus.
	Query     *v1alpha1.IdleQuery
	Threshold float64
}

var defaultOwnerKinds = []string{v1alpha1.OwnerNone, "ReplicaSet", "ReplicationController", "DaemonSet", "StatefulSet", "Job"}

// CompileCleanupPolicy compiles a PodCleanupPolicy.
func CompileCleanupPolicy(object *v1alpha1.PodCleanupPolicy) *CleanupPolicy {
	r := &fieldReader{}
	p := readPodRules(r, &object.Spec.PodCleanupRules, object.Spec.Idle)
	p.Object = object
	p.Name = object.Namespace + "/" + object.Name
	p.Namespace = object.Namespace
	p.Namespaces = labels.Everything()
	p.SelectorUnreadable = r.hasProblem("podSelector")
	p.Problems = r.problems
	return p
}

// CompileClusterCleanupPolicy compiles a ClusterPodCleanupPolicy.
func CompileClusterCleanupPolicy(object *v1alpha1.ClusterPodCleanupPolicy) *CleanupPolicy {
	r := &fieldReader{}
	var idle *v1alpha1.Idle
	if object.Spec.Idle != nil {
		idle = &object.Spec.Idle.Idle
	}
	p := readPodRules(r, &object.Spec.PodCleanupRules, idle)
	p.Object = object
	p.Name = object.Name
	p.Namespaces = r.selector("namespaceSelector", object.Spec.NamespaceSelector)
	p.SelectorUnreadable = r.hasProblem("podSelector") || r.hasProblem("namespaceSelector")
	if idle != nil && object.Spec.Idle.Prometheus != nil {
		p.Idle.Query = object.Spec.Idle.Prometheus
		p.Idle.Threshold = readThreshold(r, string(p.Idle.Query.Threshold))
	}
	p.Problems = r.problems
	return p
}

func readPodRules(r *fieldReader, spec *v1alpha1.PodCleanupRules, idle *v1alpha1.Idle) *CleanupPolicy {
	budget := ptr.Deref(spec.Budget, v1alpha1.PodBudget{})
	p := &CleanupPolicy{
		DryRun:      spec.DryRun,
		Windows:     toStrings(spec.Windows),
		Pods:        r.selector("podSelector", spec.PodSelector),
		Phases:      toStrings(spec.Phases),
		OwnerKinds:  spec.OwnerKinds,
		TTL:         r.duration("ttlAfterFinished", spec.TTLAfterFinished, NoTTL),
		KeepLatest:  int(spec.KeepLatestPerOwner),
		MaxTerminal: int(ptr.Deref(spec.MaxTerminalPods, budgets.Unlimited)),
		PerWindow:   int(ptr.Deref(budget.MaxPerWindow, budgets.Unlimited)),
		PerSecond:   int(ptr.Deref(budget.PerSecond, budgets.Unlimited)),

		Reasons:          spec.Reasons,
		ContainerReasons: spec.ContainerReasons,
		Warnings:         misplacedReasons(spec),
	}
	if r.hasProblem("ttlAfterFinished") {
		p.TTL = forever
	}
	if len(p.OwnerKinds) == 0 {
		p.OwnerKinds = defaultOwnerKinds
	}
	if idle != nil {
		p.Idle = &Idle{After: r.positiveDuration("idle.after", idle.After, 0)}
		if p.Idle.After == 0 {
			p.Idle.After = forever
		}
	}
	r.require(len(spec.Windows) > 0, "windows", "is required; write [always] for no restriction")
	return p
}

func readThreshold(r *fieldReader, text string) float64 {
	if text == "" {
		return 0
	}
	value, err := strconv.ParseFloat(text, 64)
	isNumber := err == nil && !math.IsNaN(value) && !math.IsInf(value, 0)
	r.require(isNumber && value >= 0, "idle.prometheus.threshold", "must be a number, 0 or more")
	return value
}

// OnlyIdle reports whether the policy removes idle pods and no finished ones.
func (p *CleanupPolicy) OnlyIdle() bool {
	return p.Idle != nil && p.TTL == NoTTL && p.MaxTerminal == budgets.Unlimited
}

// CountsOpenings reports whether the policy sets budget.maxPerWindow.
func (p *CleanupPolicy) CountsOpenings() bool { return p.PerWindow != budgets.Unlimited }

// Kind gives the kind of the policy's object.
func (p *CleanupPolicy) Kind() string {
	if p.Namespace == "" {
		return "ClusterPodCleanupPolicy"
	}
	return "PodCleanupPolicy"
}
