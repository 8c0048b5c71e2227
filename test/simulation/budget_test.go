package simulation

import (
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
)

// outOfService reports whether the rotation counts against maxUnavailable.
func (o *oracle) outOfService(rotation *rotationHistory) bool {
	stillMarked := rotation.unmarked.IsZero() && rotation.node.gone.IsZero() && !o.forgotten(rotation)
	return !rotation.cordoned.IsZero() && (rotation.ended.IsZero() || stillMarked)
}

// holdsSlot reports whether the rotation counts against maxConcurrent.
func (o *oracle) holdsSlot(rotation *rotationHistory) bool {
	stuckRetiring := !rotation.ended.IsZero() && !rotation.retired.IsZero()
	endedWhileWaiting := !rotation.ended.IsZero() && rotation.firstMove.IsZero() && rotation.waited
	return o.outOfService(rotation) && rotation.phase != v1alpha1.PhaseWaiting && !stuckRetiring && !endedWhileWaiting
}

// forgotten reports whether both the NodeRotation and the ledger were deleted, so that no record of the rotation is left.
func (o *oracle) forgotten(rotation *rotationHistory) bool {
	return rotation.deleted && o.ledgerLost.After(rotation.granted)
}

// usage is one policy's budget as a disruption lands.
type usage struct {
	*oracle
	disruption
	policy *policy
	// since is the oldest knowledge on which anything now in flight was granted. An edit or an outage
	// after it may have gone unseen, so each limit is the widest that it has been since.
	since    time.Time
	versions []*policy
	limits   limits
	// inForce is whether the policy has existed all that time. If not, its limits mean nothing.
	inForce bool
	others  []*rotationHistory
}

func (o *oracle) usages(action disruption) (usages []usage) {
	node := action.rotation.node.Node
	for _, nodePolicy := range o.rulesSince(time.Now())[0].binding(node) {
		used := usage{oracle: o, disruption: action, policy: nodePolicy, since: action.rotation.grantCache}
		for _, rotation := range o.rotations {
			if rotation != action.rotation && !rotation.cordoned.IsZero() && matches(nodePolicy, rotation.node.Node) {
				used.others = append(used.others, rotation)
				if o.outOfService(rotation) && rotation.grantCache.Before(used.since) {
					used.since = rotation.grantCache
				}
			}
		}
		used.widenSince(used.since)
		if used.inForce {
			usages = append(usages, used)
		}
	}
	return usages
}

// widenSince sets each limit to the widest that it has been since then.
func (u *usage) widenSince(t time.Time) {
	u.inForce = false
	u.versions = nil
	u.limits = limits{}
	nodes := u.mostNodesSince(t)
	for _, rules := range u.rulesSince(t) {
		version := rules.policy(u.policy.Name)
		if version == nil {
			return
		}
		allowed := limitsOf(version, nodes)
		u.versions = append(u.versions, version)
		u.limits.concurrent = max(u.limits.concurrent, allowed.concurrent)
		u.limits.unavailable = max(u.limits.unavailable, allowed.unavailable)
		u.limits.perWindow = max(u.limits.perWindow, allowed.perWindow)
	}
	u.inForce = true
}

func (u *usage) countNodes(keep func(*nodeHistory) bool) (count int) {
	for _, node := range u.nodes {
		if matches(u.policy, node.Node) && !node.joined.IsZero() && keep(node) {
			count++
		}
	}
	return count
}

func (u *usage) mostNodesSince(since time.Time) (most int) {
	for _, newcomer := range u.nodes {
		at := slices.MaxFunc([]time.Time{since, newcomer.joined}, time.Time.Compare)
		present := func(node *nodeHistory) bool {
			mayBeCached := node.deletionLost && !node.gone.Before(since)
			return !node.joined.After(at) && (node.gone.IsZero() || !node.gone.Before(at) || mayBeCached)
		}
		most = max(most, u.countNodes(present))
	}
	return most
}

func (u *usage) always(holds func(*v1alpha1.NodeRotationPolicySpec) bool) bool {
	return !slices.ContainsFunc(u.versions, func(nodePolicy *policy) bool { return !holds(&nodePolicy.Spec) })
}

func (u *usage) exceeded(format string, args ...any) {
	u.reportBreach(budget, "%s %s, but policy %s %s", u.by.name, u.what, u.policy.Name, fmt.Sprintf(format, args...))
}

func (o *oracle) checkStart(action disruption) {
	for _, used := range o.usages(action) {
		used.checkSlots()
		used.checkUnavailable()
		used.checkCooldown()
		used.checkKeepNodes()
		used.checkOpening()
	}
}

// checkMove checks that pods move, and nodes go, only with a slot. A rotation that has waited needs a new one.
func (o *oracle) checkMove(action disruption) {
	if rotation := action.rotation; rotation.firstMove.IsZero() {
		rotation.firstMove = time.Now()
		if rotation.waited {
			o.seen["moved after waiting"]++
			for _, used := range o.usages(action) {
				used.checkSlots()
			}
		}
	}
}

func (u *usage) checkSlots() {
	var holders []string
	for _, rotation := range u.others {
		if !u.holdsSlot(rotation) {
			continue
		}
		holders = append(holders, rotation.name)
		byZone := u.always(func(spec *v1alpha1.NodeRotationPolicySpec) bool { return spec.Budget.TopologyKey == labelZone })
		if byZone && rotation.node.Labels[labelZone] != u.disruption.rotation.node.Labels[labelZone] {
			u.exceeded("has rotation %s in flight in another zone", rotation.name)
		}
	}
	if len(holders) >= u.limits.concurrent {
		u.exceeded("allows %d at a time, and has %v", u.limits.concurrent, holders)
	}
}

func (u *usage) checkUnavailable() {
	var out []string
	for _, node := range u.nodes {
		ours := node.rotation != nil && u.outOfService(node.rotation)
		theirs := node.gone.IsZero() && !node.out.IsZero() && node.out.Before(u.since)
		if node != u.disruption.rotation.node && matches(u.policy, node.Node) && (ours || theirs) {
			out = append(out, node.Name)
		}
	}
	if len(out) >= u.limits.unavailable {
		u.exceeded("allows %d out of service, and has %v", u.limits.unavailable, out)
	}
}

// earlier gives the other rotations that surely were charged to the policy.
func (u *usage) earlier() []*rotationHistory {
	return slices.DeleteFunc(slices.Clone(u.others), func(rotation *rotationHistory) bool {
		// Where someone removes the node at once, nothing may be left to show that it was cordoned.
		leftNoTrace := rotation.firstMove.IsZero() && !rotation.node.gone.IsZero()
		policyWasMissing := slices.ContainsFunc(u.rulesSince(rotation.grantCache), func(rules *ruleSet) bool { return rules.policy(u.policy.Name) == nil })
		return leftNoTrace || u.forgotten(rotation) || policyWasMissing
	})
}

func (u *usage) checkCooldown() {
	granted := u.disruption.rotation.granted
	for _, rotation := range u.earlier() {
		// Times in status are whole seconds.
		rest := granted.Sub(rotation.ended) + time.Second
		settledBefore := !rotation.ended.IsZero() && !rotation.settled.IsZero() && rotation.settled.Before(granted)
		tooSoon := func(spec *v1alpha1.NodeRotationPolicySpec) bool {
			return rest+rotation.endLatency < duration(spec.Budget.Cooldown)
		}
		if settledBefore && u.always(tooSoon) {
			u.exceeded("has not had its cooldown since rotation %s ended at %s", rotation.name, formatTime(rotation.ended))
		}
	}
}

// checkKeepNodes goes by the order of the grants: an old node that is granted later gets a replacement.
func (u *usage) checkKeepNodes() {
	own := u.disruption.rotation
	if !own.forEmpty || own.policy != u.policy.Name {
		return
	}
	staying := u.countNodes(func(node *nodeHistory) bool {
		leaving := node.rotation != nil && u.outOfService(node.rotation) && slices.Index(u.rotations, node.rotation) < slices.Index(u.rotations, own)
		return node != own.node && !leaving && (node.gone.IsZero() || !node.gone.Before(own.grantCache))
	})
	if keep := int(u.policy.Spec.Empty.KeepNodes); staying < keep {
		u.exceeded("keeps %d nodes, and only %d would stay", keep, staying)
	}
}

// checkOpening leaves out the hour after an opening has been moved, since a count then spans two schedules.
func (u *usage) checkOpening() {
	if u.policy.Spec.Budget.MaxPerWindow == nil {
		return
	}
	own := u.disruption.rotation
	var allow []v1alpha1.WindowEntry
	for _, rules := range u.rulesSince(own.grantCache.Add(-time.Hour)) {
		window := rules.window(u.policy.Spec.Windows[0])
		if window == nil && rules.from.Equal(u.began) {
			continue
		}
		if window == nil || allow != nil && !reflect.DeepEqual(allow, window.Spec.Allow) {
			return
		}
		allow = window.Spec.Allow
	}
	opening := lastStart(allow[0], own.granted)
	since := own.grantCache
	var started []string
	for _, rotation := range u.earlier() {
		if lastStart(allow[0], rotation.granted).Equal(opening) {
			started = append(started, rotation.name)
			if rotation.granted.After(own.granted) && rotation.grantCache.Before(since) {
				since = rotation.grantCache
			}
		}
	}
	u.widenSince(since)
	if u.inForce && len(started) >= u.limits.perWindow {
		u.exceeded("allows %d in the opening of %s, and has started %v", u.limits.perWindow, formatTime(opening), started)
	}
}
