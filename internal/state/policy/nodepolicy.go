package policy

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/ptr"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
	"github.com/ebbtide-dev/ebbtide/budgets"
	"github.com/ebbtide-dev/ebbtide/schedule"
)

// The defaults of a NodeRotationPolicy's fields.
const (
	defaultSurgeTimeout    = 10 * time.Minute
	defaultDrainEstimate   = 5 * time.Minute
	defaultDrainTimeout    = 30 * time.Minute
	defaultWaitTimeout     = 24 * time.Hour
	defaultHandOverTimeout = 10 * time.Minute
	defaultRetireTimeout   = 20 * time.Minute
	defaultRecoveryTimeout = 10 * time.Minute
	defaultMaxFailures     = 3
)

// NodePolicy is a compiled NodeRotationPolicy.
type NodePolicy struct {
	Object *v1alpha1.NodeRotationPolicy
	Name   string
	DryRun bool
	// Problems are the policy's own and, in one that came from Rules, those of its windows.
	Problems Problems
	// Hours is set in a policy that came from Rules.
	Hours    *Hours
	Selector labels.Selector
	// SelectorUnreadable is set if nodeSelector has a part that cannot be read. The policy is then an invalid cap.
	SelectorUnreadable bool

	// OwnsAge is whether the policy sets an age field or dueWhen, even to Never or to something unreadable.
	OwnsAge bool
	// These are zero where they are not set.
	ExpireAfter, HardAfter time.Duration
	CreatedBefore          time.Time
	Signals                []Signal
	Overrides              Overrides
	Ahead                  bool
	Empty                  *Empty

	Hold Hold

	Limits      budgets.Limits
	Cooldown    time.Duration
	TopologyKey string

	// SurgeTimeout is zero without surge.
	SurgeTimeout time.Duration
	Drain        Drain
	Retire       Retire
	Recovery     Recovery
}

// Overrides are the protections that are set aside for a node.
type Overrides struct {
	Windows, DoNotDisrupt, PodDisruptionBudgets bool
	// Freezes is set aside only by a person, with rotate --now.
	Freezes bool
}

// Hold is a compiled holdAutoscalers.
type Hold struct{ Paused, Denied, Closed bool }

// Empty is a compiled v1alpha1.Empty.
type Empty struct {
	After     time.Duration
	Ignore    labels.Selector
	KeepNodes int
}

// Drain is a compiled v1alpha1.Drain.
type Drain struct {
	Estimate, Timeout, WaitTimeout time.Duration

	Finish    bool // onWindowClose: Finish
	EvictJobs bool // jobPods: Evict
	EvictBare bool // barePods: Evict
	Wait      bool // protectedPods: Wait
	Steer     bool // steerPods, or startFirst

	StartFirst bool

	SingleReplica v1alpha1.SingleReplicaAction
	// Hook is the CronJob of beforeDrain, or "".
	Hook string

	EvictLastReplica bool // lastReplica: Evict
	DiscardVolumes   bool // localVolumes: Discard

	HandOver HandOver
}

// HandOver is a compiled v1alpha1.HandOver.
type HandOver struct {
	Enabled bool
	// Pods is nil if the policy selects none.
	Pods    labels.Selector
	Timeout time.Duration
}

// Retire is a compiled v1alpha1.Retire.
type Retire struct {
	Method                    v1alpha1.RetireMethod
	Timeout, Delay            time.Duration
	CronJob, KubeconfigSecret string
	InPlace                   bool
}

// Recovery is a compiled v1alpha1.Recovery.
type Recovery struct {
	Timeout time.Duration
	// RequireNode is nil where the retire method decides.
	RequireNode *bool
	MaxFailures int32
}

// CompileNodePolicy compiles a NodeRotationPolicy.
func CompileNodePolicy(object *v1alpha1.NodeRotationPolicy) *NodePolicy {
	spec := &object.Spec
	r := &fieldReader{}
	p := &NodePolicy{Object: object, Name: object.Name, DryRun: spec.DryRun}

	p.Selector = r.selector("nodeSelector", spec.NodeSelector)
	if spec.AllNodes != isEmptySelector(spec.NodeSelector) {
		r.check("nodeSelector", errors.New("needs either a nodeSelector that is not empty, or allNodes: true"))
		p.Selector = labels.Everything()
	}
	p.readTriggers(r, spec)
	p.Hold = Hold{
		Paused: slices.Contains(spec.HoldAutoscalers, v1alpha1.HoldWhilePaused),
		Denied: slices.Contains(spec.HoldAutoscalers, v1alpha1.HoldWhileDenied),
		Closed: slices.Contains(spec.HoldAutoscalers, v1alpha1.HoldWhileClosed),
	}
	p.readBudget(r, ptr.Deref(spec.Budget, v1alpha1.NodeBudget{}))
	checkGates(r, spec.Gates)
	if spec.Surge != nil && spec.Surge.Enabled {
		p.SurgeTimeout = r.positiveDuration("surge.timeout", spec.Surge.Timeout, defaultSurgeTimeout)
	}
	p.Drain = readDrain(r, ptr.Deref(spec.Drain, v1alpha1.Drain{}))
	p.Retire = readRetire(r, ptr.Deref(spec.Retire, v1alpha1.Retire{}))
	p.Recovery = readRecovery(r, ptr.Deref(spec.Recovery, v1alpha1.Recovery{}))

	rotatesByAge := p.ExpireAfter > 0 || p.HardAfter > 0 || !p.CreatedBefore.IsZero()
	if rotatesByAge || len(p.Signals) > 0 || p.Empty != nil {
		r.require(len(spec.Windows) > 0, "windows", "is required on a policy that rotates nodes")
		r.require(p.Retire.Method != "", "retire.method", "is required on a policy that rotates nodes")
	}
	if p.Empty != nil {
		r.require(p.Retire.Method != v1alpha1.RetireClusterAPI, "empty", "cannot be used with ClusterAPI, which would replace the Machine")
	}
	if r.hasProblem("nodeSelector") {
		p.holdWithoutOwning()
	}
	p.Problems = r.problems
	return p
}

// holdWithoutOwning makes a cap of a policy whose selector cannot be read. As an owner it could keep nodes that it
// never meant from falling due, and nothing would show why. As a lower-ranking policy it would not hold those that
// it did mean. An invalid cap holds every node that it may mean, with a blocker.
func (p *NodePolicy) holdWithoutOwning() {
	p.SelectorUnreadable = true
	p.OwnsAge = false
	p.Signals = nil
	p.Empty = nil
	p.Limits.Defaults = false
}

// IsCap reports whether the policy has no trigger, and so only limits others.
func (p *NodePolicy) IsCap() bool { return !p.OwnsAge && p.Empty == nil }

// BindingCalendar is open while the policy's windows hold nothing back. Of a cap's windows only the denies bind.
func (p *NodePolicy) BindingCalendar() *schedule.Calendar {
	if p.IsCap() {
		return p.Hours.Undenied
	}
	return p.Hours.Calendar
}

// Need is how much of a window must be left for a rotation to start.
func (p *NodePolicy) Need(trigger v1alpha1.Trigger) time.Duration {
	if trigger == v1alpha1.TriggerEmpty {
		return p.Drain.Estimate + p.Retire.Delay
	}
	return p.Drain.Estimate + p.Retire.Delay + p.SurgeTimeout
}

func (p *NodePolicy) readTriggers(r *fieldReader, spec *v1alpha1.NodeRotationPolicySpec) {
	p.OwnsAge = spec.ExpireAfter != "" || spec.CreatedBefore != "" || spec.HardExpiry != nil || len(spec.DueWhen) > 0
	if spec.ExpireAfter != "" && spec.ExpireAfter != v1alpha1.Never {
		p.ExpireAfter = r.positiveDuration("expireAfter", v1alpha1.Duration(spec.ExpireAfter), 0)
	}
	p.CreatedBefore = r.time("createdBefore", spec.CreatedBefore)
	p.Signals = readSignals(r, spec.DueWhen)
	if hard := spec.HardExpiry; hard != nil {
		hasWithin := slices.ContainsFunc(spec.DueWhen, func(signal v1alpha1.Signal) bool { return signal.Within != "" })
		if hard.After != "" || !hasWithin {
			p.HardAfter = r.positiveDuration("hardExpiry.after", hard.After, 0)
		}
		p.Ahead = hard.Ahead && p.HardAfter > 0
		p.Overrides = Overrides{
			Windows:              slices.Contains(hard.Overrides, v1alpha1.OverrideWindows),
			DoNotDisrupt:         slices.Contains(hard.Overrides, v1alpha1.OverrideDoNotDisrupt),
			PodDisruptionBudgets: slices.Contains(hard.Overrides, v1alpha1.OverridePodDisruptionBudgets),
		}
	}
	if empty := spec.Empty; empty != nil {
		p.Empty = &Empty{
			After:     r.duration("empty.after", empty.After, 0),
			Ignore:    labels.Nothing(),
			KeepNodes: int(empty.KeepNodes),
		}
		if empty.IgnorePods != nil {
			p.Empty.Ignore = r.exemptingSelector("empty.ignorePods", empty.IgnorePods, "ignore every pod")
		}
	}
}

func (p *NodePolicy) readBudget(r *fieldReader, budget v1alpha1.NodeBudget) {
	p.Limits = budgets.Limits{
		Concurrent:  r.limit("budget.maxConcurrent", budget.MaxConcurrent),
		Unavailable: r.limit("budget.maxUnavailable", budget.MaxUnavailable),
		PerWindow:   r.limit("budget.maxPerWindow", budget.MaxPerWindow),
		Defaults:    !p.IsCap(),
	}
	p.Cooldown = r.duration("budget.cooldown", budget.Cooldown, 0)
	p.TopologyKey = budget.TopologyKey
	if budget.TopologyKey != "" {
		faults := validation.IsQualifiedName(budget.TopologyKey)
		r.require(len(faults) == 0, "budget.topologyKey", "is not a label key: "+strings.Join(faults, "; "))
	}
}

func readDrain(r *fieldReader, spec v1alpha1.Drain) Drain {
	drain := Drain{
		Estimate:      r.duration("drain.estimate", spec.Estimate, defaultDrainEstimate),
		Timeout:       r.positiveDuration("drain.timeout", spec.Timeout, defaultDrainTimeout),
		WaitTimeout:   r.positiveDuration("drain.waitTimeout", spec.WaitTimeout, defaultWaitTimeout),
		Finish:        spec.OnWindowClose == v1alpha1.WindowCloseFinish,
		EvictJobs:     spec.JobPods == v1alpha1.JobPodsEvict,
		EvictBare:     spec.BarePods == v1alpha1.BarePodsEvict,
		Wait:          spec.ProtectedPods == v1alpha1.ProtectedPodsWait,
		Steer:         spec.SteerPods || spec.StartFirst,
		StartFirst:    spec.StartFirst,
		SingleReplica: cmp.Or(spec.SingleReplica, v1alpha1.SingleReplicaEvict),

		EvictLastReplica: spec.LastReplica == v1alpha1.LastReplicaEvict,
		DiscardVolumes:   spec.LocalVolumes == v1alpha1.LocalVolumesDiscard,
		HandOver:         readHandOver(r, ptr.Deref(spec.HandOver, v1alpha1.HandOver{})),
	}
	if spec.BeforeDrain != nil {
		drain.Hook = string(spec.BeforeDrain.CronJob)
	}
	return drain
}

func readHandOver(r *fieldReader, spec v1alpha1.HandOver) HandOver {
	handOver := HandOver{
		Enabled: spec.Enabled,
		Timeout: r.positiveDuration("drain.handOver.timeout", spec.Timeout, defaultHandOverTimeout),
	}
	if spec.Pods != nil {
		handOver.Pods = r.exemptingSelector("drain.handOver.pods", spec.Pods, "hand over every pod")
	}
	return handOver
}

// CompileRetireAndRecovery compiles the retire and recovery settings that a NodeRotation copied from a valid policy.
func CompileRetireAndRecovery(retire *v1alpha1.Retire, recovery *v1alpha1.Recovery) (Retire, Recovery) {
	r := &fieldReader{}
	retireSpec := ptr.Deref(retire, v1alpha1.Retire{})
	recoverySpec := ptr.Deref(recovery, v1alpha1.Recovery{})
	return readRetire(r, retireSpec), readRecovery(r, recoverySpec)
}

func readRetire(r *fieldReader, spec v1alpha1.Retire) Retire {
	retire := Retire{
		Method:  spec.Method,
		Timeout: r.positiveDuration("retire.timeout", spec.Timeout, defaultRetireTimeout),
		Delay:   r.duration("retire.delay", spec.Delay, 0),
		CronJob: string(spec.CronJob),
		InPlace: spec.InPlace,
	}
	if spec.KubeconfigSecretRef != nil {
		retire.KubeconfigSecret = string(spec.KubeconfigSecretRef.Name)
	}
	return retire
}

func readRecovery(r *fieldReader, spec v1alpha1.Recovery) Recovery {
	return Recovery{
		Timeout:     r.positiveDuration("recovery.timeout", spec.Timeout, defaultRecoveryTimeout),
		RequireNode: spec.RequireNode,
		MaxFailures: ptr.Deref(spec.MaxFailures, defaultMaxFailures),
	}
}
