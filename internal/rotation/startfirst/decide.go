package startfirst

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/ebbtide-dev/ebbtide/internal/rotation/drain"
	"github.com/ebbtide-dev/ebbtide/internal/state/policy"
	"github.com/ebbtide-dev/ebbtide/internal/state/snapshot"
)

// Drain is one rotation's share in a Deployment.
type Drain struct {
	// Began is when the rotation was created, by the API server's clock.
	Began time.Time
	// EarlierNodes names the nodes of the rotations that got their slots before this one, and may still move pods.
	EarlierNodes sets.Set[string]
	// LetGo are the pods that it has let go, and Next those that it has yet to.
	LetGo, Next []drain.Pod
}

// Decision is what to do now with a Deployment's pods on one node.
type Decision struct {
	Evict, LetGo, TakeBack []drain.Pod
	// WaitingFor says why the first of the others has to wait.
	WaitingFor string
	// SuccessorsStart is set if successors exist that are not available yet.
	SuccessorsStart bool
	// Refused is set if the Deployment cannot create the successors that are needed.
	Refused bool
	// Poll is set if no watch will report the end of the wait, and WakeAt if only time has to pass.
	Poll   bool
	WakeAt time.Time
}

// NeedsLiveData reports whether a decision that was made on the cache must be made again on what the API server has.
func (d Decision) NeedsLiveData(cached *Deployment) bool {
	return len(d.Evict) > 0 || len(d.LetGo) > 0 || d.Refused || cached.RollingOut
}

// Decide is pure. The Deployment is nil if it is not known, or has gone.
func Decide(deployment *Deployment, own Drain, now time.Time) Decision {
	first := slices.Concat(own.LetGo, own.Next)[0]
	name := "Deployment " + first.Record.Namespace + "/" + first.Top.Name
	switch {
	case deployment == nil || deployment.WhyNoOverlap() != "":
		return Decision{WaitingFor: "waiting for the watches to show what has become of the Deployment of pod " + first.Record.Key()}
	case deployment.IsReplacingPods:
		// The rollout has a maxSurge of its own to keep, and replaces these pods on other nodes anyway.
		return Decision{TakeBack: own.LetGo, WaitingFor: "waiting for the rollout of " + name}
	case deployment.RollingOut:
		return Decision{WaitingFor: "waiting for the rollout of " + name, Poll: len(own.LetGo) > 0}
	}

	var decision Decision
	decision.chooseEvictions(deployment, own, now)
	stillNeedsSuccessors := len(own.Next) > 0 || len(decision.Evict) < len(own.LetGo)
	if deployment.CannotCreate && stillNeedsSuccessors {
		decision.Refused = true
		return decision
	}
	decision.chooseNext(deployment, own, name)
	return decision
}

// chooseEvictions finds the pods whose successors are available.
//
// Kubernetes doesn't say which new pod replaces which old one, and it doesn't matter. For each pod that the
// Deployment still lacks, one of those that are let go stays. A pod from before the rotation is no successor of ours,
// so it is not waited for, whatever its state. That keeps one broken replica from holding up the others.
func (d *Decision) chooseEvictions(deployment *Deployment, own Drain, now time.Time) {
	if len(own.LetGo) == 0 {
		return
	}
	lacking := int(deployment.Replicas)
	var starting []*snapshot.Pod
	for _, pod := range deployment.Pods {
		availableAt := deployment.AvailableAt[pod.UID]
		switch {
		case pod.LetGo:
		case pod.Created.Time().Before(own.Began), pod.Ready && !availableAt.After(now):
			lacking--
		default:
			starting = append(starting, pod)
			if pod.Ready && (d.WakeAt.IsZero() || availableAt.Before(d.WakeAt)) {
				d.WakeAt = availableAt
			}
		}
	}
	staying := min(max(lacking, 0), len(own.LetGo))
	notReadyFirst := slices.SortedStableFunc(slices.Values(own.LetGo), func(a, b drain.Pod) int {
		return policy.FalseFirst(a.Record.Ready, b.Record.Ready)
	})
	d.Evict = notReadyFirst[:len(notReadyFirst)-staying]
	if staying > 0 {
		d.SuccessorsStart = len(starting) > 0
		d.WaitingFor = "pod " + notReadyFirst[len(d.Evict)].Record.Key() + " serves until its successor is available: " + describeStarting(starting)
	}
}

func describeStarting(pods []*snapshot.Pod) string {
	if len(pods) == 0 {
		return "none has been created yet"
	}
	// The one that is furthest from being available says the most.
	pod := slices.MinFunc(pods, func(a, b *snapshot.Pod) int {
		return cmp.Or(policy.FalseFirst(a.Ready, b.Ready), policy.FalseFirst(a.Node != "", b.Node != ""), cmp.Compare(a.Name, b.Name))
	})
	switch {
	case pod.Ready:
		return pod.Name + " has not been Ready for minReadySeconds"
	case pod.Node == "":
		return pod.Name + " has no node yet"
	}
	return pod.Name + " is not Ready"
}

// chooseNext finds the pods that can be let go within the Deployment's maxSurge.
//
// Two rotations could each see the same room. So the later one leaves room for all the pods that the earlier one
// still has to move, whether or not it has let them go. That needs no lock.
func (d *Decision) chooseNext(deployment *Deployment, own Drain, name string) {
	var owned, letGo, reserved int
	for _, pod := range deployment.Pods {
		switch {
		case pod.LetGo:
			letGo++
		case own.EarlierNodes.Has(pod.Node):
			reserved++
			owned++
		default:
			owned++
		}
	}
	room := int(deployment.MaxSurge) - letGo - reserved
	for _, pod := range own.Next {
		var why string
		switch {
		case pod.RefusedByPDB != nil || pod.NotYet != nil:
			why = pod.OwnBlockers()[0].Message()
		case pod.Record.MarkedBy != "" || metav1.GetControllerOfNoCopy(pod.Object) == nil:
			why = "waiting for an earlier move of pod " + pod.Record.Key() + " to be undone"
		case owned > int(deployment.Replicas):
			// The pod that is about to be removed would pass for a successor.
			why = "waiting for " + name + " to remove the pods that it has too many"
		case room <= 0:
			why = fmt.Sprintf("pod %s waits for its turn, since %s has a maxSurge of %d", pod.Record.Key(), name, deployment.MaxSurge)
			d.Poll = reserved > 0
		default:
			room--
			d.LetGo = append(d.LetGo, pod)
		}
		d.WaitingFor = cmp.Or(d.WaitingFor, why)
	}
}
