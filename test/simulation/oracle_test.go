package simulation

import (
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
	"github.com/ebbtide-dev/ebbtide/internal/ledger"
	"github.com/ebbtide-dev/ebbtide/internal/plan"
	"github.com/ebbtide-dev/ebbtide/internal/plan/nodeplan"
)

type promise string

const (
	windows    promise = "windows"    // no open window, no disruption
	budget     promise = "budget"     // every limit of every matching policy holds
	pauses     promise = "pause"      // a pause stops all that is new within a second
	protected  promise = "protection" // only what is due goes, by eviction, and no protected pod
	tidiness   promise = "tidiness"   // a rotation undoes its own marks, and only its own
	reasons    promise = "reasons"    // every wait has a reason
	harm       promise = "harm"       // no last replica, one-shot pod or local volume is lost, unless a policy says so
	refill     promise = "refill"     // a replacement that is required comes and can take pods, or the pool is paused
	successor  promise = "successor"  // under startFirst a pod goes only once another is available, within maxSurge
	progress   promise = "progress"   // all that nothing blocks is rotated
	promptness promise = "promptness" // an event wakes whatever it concerns
)

// oracle sees every write, keeps the cluster's true history, and checks the controllers' writes by it.
type oracle struct {
	*run
	ruleSets  []*ruleSet
	nodes     []*nodeHistory
	rotations []*rotationHistory
	health    map[*workload][]health
	// protectedAt is when each node or pod got its do-not-disrupt annotation.
	protectedAt map[types.UID]time.Time
	// volumeAt is when each volume was bound, and lostPodAt when each workload last lost a Ready pod to something other than Ebbtide.
	volumeAt  map[types.UID]time.Time
	lostPodAt map[string]time.Time
	// letGoAt is when each pod was let go, and evictedAt when Ebbtide last took a Ready pod of each workload that was not.
	letGoAt   map[types.UID]time.Time
	evictedAt map[*workload]time.Time

	ledgerLost, lastWrite time.Time
	// periodic is the step that should have nothing to do, or nil.
	periodic *periodicStep
}

type nodeHistory struct {
	*corev1.Node
	joined, gone time.Time
	// deletionLost is set if a watch has lost its deletion. That cache may then count it beside nodes that came later.
	deletionLost bool
	// out is when it went out of service, and is zero while it is in service.
	out time.Time
	// touched is when a person last cordoned or uncordoned it, and asked when it last had the rotate annotation.
	touched, asked time.Time
	// askedNow is when that annotation last had the value now.
	askedNow time.Time
	// ourCordon is whether Ebbtide has cordoned it, and must uncordon it.
	ourCordon bool
	rotation  *rotationHistory
	// created is exact, unlike its timestamp. usable is whether it has ever been able to take pods, and tainted whether it came with a taint.
	created         time.Time
	usable, tainted bool
	// blockers are those of the latest plan. They serve only to explain a breach.
	blockers []plan.Blocker
	// replaces is the rotation that took it for its replacement.
	replaces *rotationHistory
}

type rotationHistory struct {
	name, policy string
	node         *nodeHistory
	forEmpty     bool
	// foundCordoned is set if a person had cordoned its node before.
	foundCordoned bool
	// granted is when the planner decided, on a cache that was complete up to grantCache.
	granted, grantCache time.Time
	// oldestCache is the earliest time up to which the cache was complete, for that pass or any step that wrote the status.
	oldestCache time.Time
	// Each of these is zero until it happens.
	cordoned, unmarked, firstMove, retired, ended, settled time.Time
	phase                                                  v1alpha1.RotationPhase
	deleted, waited, stopping                              bool
	// endLatency is how long the write that ended it was on its way.
	endLatency time.Duration
	bootID     string
	// created is the timestamp of its NodeRotation.
	created metav1.Time
	// status is as last written.
	status v1alpha1.NodeRotationStatus
	// evicted has the times of its evictions, and tookReady counts those of Ready pods.
	evicted   map[*workload][]time.Time
	tookReady map[*workload]int
}

type health struct {
	from        time.Time
	ready, want int32
}

func newOracle(r *run) *oracle {
	return &oracle{
		run: r, health: map[*workload][]health{},
		protectedAt: map[types.UID]time.Time{}, volumeAt: map[types.UID]time.Time{}, lostPodAt: map[string]time.Time{},
		letGoAt: map[types.UID]time.Time{}, evictedAt: map[*workload]time.Time{},
	}
}

// observe takes a nil request for a write by the world.
func (o *oracle) observe(write change, req *request) {
	if req != nil && req.statusPatch {
		o.seen["status of "+resourceOf(write.now).Resource]++
		return // It changes no rule, and wakes nothing.
	}
	o.lastWrite = write.at
	if o.periodic != nil && (req == nil || req.by != o.periodic.by) {
		o.periodic = nil
	}
	object := write.object()
	if _, has := object.GetAnnotations()[v1alpha1.AnnotationDoNotDisrupt]; !has {
		delete(o.protectedAt, object.GetUID())
	} else if o.protectedAt[object.GetUID()].IsZero() {
		o.protectedAt[object.GetUID()] = write.at
	}

	switch object := object.(type) {
	case *policy, *v1alpha1.MaintenanceWindow, *v1alpha1.DisruptionPause:
		o.ruleSets = append(o.ruleSets, readRules(o.api))
		if req != nil {
			o.seen["breaker"]++
		}
	case *ledger.Ledger:
		o.observeLedger(object, write.now == nil, req)
	case *v1alpha1.NodeRotation:
		o.observeRotation(object, write.now == nil, req)
	case *corev1.Node:
		o.observeNode(object, write, req)
	case *corev1.Pod:
		o.observePod(object, write, req)
	case *corev1.PersistentVolume:
		o.volumeAt[object.UID] = write.at
	case *appsv1.Deployment, *appsv1.ReplicaSet, *appsv1.StatefulSet:
		o.observeHealth(object.GetName())
	case *batchv1.Job:
		if write.old == nil {
			o.checkJob(object, req)
		}
	}
}

// observeLedger takes only dates from the ledger. What is in flight is checked against the cluster.
func (o *oracle) observeLedger(stored *ledger.Ledger, deleted bool, req *request) {
	if deleted {
		o.ledgerLost = time.Now()
		return
	}
	for _, grant := range stored.Grants {
		if o.rotation(grant.Rotation) == nil {
			o.rotations = append(o.rotations, &rotationHistory{
				name:        grant.Rotation,
				policy:      grant.Policy,
				node:        o.node(grant.NodeUID),
				forEmpty:    grant.Trigger == string(v1alpha1.TriggerEmpty),
				granted:     grant.At.Time,
				grantCache:  req.by.cacheAsOf,
				oldestCache: req.by.cacheAsOf,
				evicted:     map[*workload][]time.Time{},
				tookReady:   map[*workload]int{},
			})
		}
	}
	for _, rotation := range o.rotations {
		if rotation.settled.IsZero() && stored.Ready && stored.Grant(rotation.name) == nil {
			rotation.settled = time.Now()
			o.checkRefill(rotation)
		}
	}
}

func (o *oracle) observeRotation(object *v1alpha1.NodeRotation, deleted bool, req *request) {
	rotation := o.rotation(object.Name)
	status := object.Status
	if status.Phase != "" && status.Message == "" {
		o.reportBreach(reasons, "%s is %s, and has no message", describe(object), status.Phase)
	}
	if rotation == nil {
		return
	}
	rotation.status = status
	rotation.created = object.CreationTimestamp
	// A NodeRotation that is deleted before it has a phase is created again, and its rotation goes on.
	rotation.deleted = deleted || rotation.deleted && !rotation.ended.IsZero()
	ends := status.Phase.Final() || deleted && status.Phase != ""
	if ends && rotation.ended.IsZero() {
		rotation.ended = time.Now()
		if req != nil {
			rotation.endLatency = time.Since(req.made)
		}
	}
	if req != nil && req.by.cacheAsOf.Before(rotation.oldestCache) {
		rotation.oldestCache = req.by.cacheAsOf
	}
	if status.Stopping != "" && !rotation.stopping {
		rotation.stopping = true
		o.noteProgress("stopped for " + status.Reason)
	}
	if rotation.deleted || rotation.phase == status.Phase {
		return
	}
	rotation.phase = status.Phase
	rotation.waited = rotation.waited || status.Phase == v1alpha1.PhaseWaiting
	o.seen["phase "+string(status.Phase)]++
	o.noteProgress("entered " + string(status.Phase))
	switch status.Phase {
	case v1alpha1.PhaseSucceeded:
		o.seen["rotated by "+string(status.Retire.Method)]++
		o.seen["rotated as "+string(object.Spec.Trigger)]++
		o.checkSuccess(rotation)
	case v1alpha1.PhaseRolledBack, v1alpha1.PhaseFailed:
		o.seen["stopped for "+status.Reason]++
		if status.Phase == v1alpha1.PhaseFailed && rotation.grantCache.Sub(o.began) > faultPeriod+15*time.Minute {
			o.reportBreach(progress, "rotation %s failed in a healthy cluster: %s", rotation.name, status.Message)
		}
	}
}

func (o *oracle) observeNode(node *corev1.Node, write change, req *request) {
	if write.old == nil {
		o.nodes = append(o.nodes, &nodeHistory{Node: node, created: write.at, tainted: len(node.Spec.Taints) > 0})
	}
	history := o.node(node.UID)
	old := history.Node
	if old.Annotations[v1alpha1.AnnotationRotate] != "" {
		history.asked = write.at
	}
	if old.Annotations[v1alpha1.AnnotationRotate] == v1alpha1.RotateNow {
		history.askedNow = write.at
	}
	if req != nil {
		o.checkNodeWrite(history, write, req)
	} else if old.Spec.Unschedulable != node.Spec.Unschedulable {
		history.touched = write.at
		history.ourCordon = false
	}
	history.Node = node
	if write.now == nil {
		history.gone = write.at
	}
	history.usable = history.usable || nodeReady(node) && !keepsPodsOff(node)
	if history.joined.IsZero() && nodeReady(node) {
		history.joined = write.at
	}
	if history.joined.IsZero() || nodeReady(node) && !node.Spec.Unschedulable {
		history.out = time.Time{}
	} else if history.out.IsZero() {
		history.out = write.at
	}
}

func (o *oracle) observePod(pod *corev1.Pod, write change, req *request) {
	old, _ := write.old.(*corev1.Pod)
	switch {
	case req != nil && old != nil && write.now != nil && old.DeletionTimestamp.Equal(pod.DeletionTimestamp):
		o.checkPodPatch(old, pod, req)
	case req != nil && old != nil && old.Namespace == workNamespace:
		o.checkRemoval(old, req)
	case req != nil && old == nil:
		o.seen["placeholder"]++
	case old != nil && podReady(old) && (write.now == nil || !podReady(pod)):
		o.lostPodAt[pod.Labels[labelApp]] = write.at
	}
	o.observeHealth(pod.Labels[labelApp])
}

func (o *oracle) observeHealth(name string) {
	if app := o.world.workloadOf(name); app != nil {
		current := health{from: time.Now(), ready: o.world.readyPods(app), want: replicas(o.api.stored(app.object))}
		o.health[app] = append(o.health[app], current)
	}
}

func (o *oracle) node(uid types.UID) *nodeHistory {
	return o.nodes[slices.IndexFunc(o.nodes, func(node *nodeHistory) bool { return node.UID == uid })]
}

func (o *oracle) rotation(name string) *rotationHistory {
	if i := slices.IndexFunc(o.rotations, func(rotation *rotationHistory) bool { return rotation.name == name }); i >= 0 {
		return o.rotations[i]
	}
	return nil
}

// rulesSince gives every set of rules that has been in force since then.
func (o *oracle) rulesSince(t time.Time) []*ruleSet {
	i := len(o.ruleSets) - 1
	for i > 0 && !o.ruleSets[i].from.Before(t) {
		i--
	}
	return o.ruleSets[i:]
}

func (o *oracle) checkReasons(result *nodeplan.Plan) {
	for _, decision := range result.Decisions {
		waits := decision.Due && !decision.Starts && (decision.Grant == nil || decision.Grant.State == ledger.Parked)
		if waits && (len(decision.Blockers) == 0 || decision.Blockers[0].Cause == "") {
			o.reportBreach(reasons, "node %s is due and waits, but the plan gives no reason", decision.Node.Name)
		}
		o.node(decision.Node.UID).blockers = decision.Blockers
		for _, blocker := range decision.Blockers {
			o.seen["waited for "+string(blocker.Reason)]++
		}
	}
}

// periodicStep is a step that no event and no deadline asked for, in a cluster that has been still.
type periodicStep struct {
	by       *controller
	rotation string
}

func (o *oracle) beginPeriodicStep(c *controller, rotation string) {
	if time.Since(o.lastWrite) > time.Second && !c.delayedSince(time.Now().Add(-2*rotationResync)) {
		o.periodic = &periodicStep{c, rotation}
		o.seen["periodic step"]++
	}
}

func (o *oracle) endPeriodicStep() { o.periodic = nil }

// noteProgress is called whenever a rotation moves on. That must never happen in a periodic step.
func (o *oracle) noteProgress(what string) {
	if o.periodic != nil && !o.periodic.by.delayedSince(time.Now().Add(-2*rotationResync)) {
		o.reportBreach(promptness, "rotation %s %s only at its periodic step, so a wake-up was lost", o.periodic.rotation, what)
	}
}
