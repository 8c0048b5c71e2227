package simulation

import (
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
)

// outOfService reports whether the rotation counts against maxUnavailable.
func (o *oracle) outOfService(r *rotationHistory) bool {
	return !r.cordoned.IsZero() && (r.ended.IsZero() || r.unmarked.IsZero() && r.node.gone.IsZero() && !o.forgotten(r))
}

// holdsSlot reports whether the rotation counts against maxConcurrent.
func (o *oracle) holdsSlot(r *rotationHistory) bool {
	stuckRetiring := !r.ended.IsZero() && !r.retired.IsZero()
	return o.outOfService(r) && r.phase != v1alpha1.PhaseWaiting && !stuckRetiring && (r.ended.IsZero() || !r.firstMove.IsZero() || !r.waited)
}

// forgotten is for a rotation of which no record is left from which to rebuild the ledger.
func (o *oracle) forgotten(r *rotationHistory) bool {
	return r.deleted && o.ledgerLost.After(r.granted)
}

// usage is one policy's budget as a deed lands.
type usage struct {
	*oracle
	deed
	policy *policy
	// since is the oldest knowledge on which anything now in flight was granted. An edit or an outage
	// after it may have gone unseen, so each limit is the widest that it has been since.
	since    time.Time
	versions []*policy
	limits   limits
	others   []*rotationHistory
}

func (o *oracle) usages(d deed) (usages []usage) {
	node := d.rotation.node.Node
	for _, p := range o.rulesSince(time.Now())[0].binding(node) {
		u := usage{oracle: o, deed: d, policy: p, since: d.rotation.known}
		for _, r := range o.rotations {
			if r != d.rotation && !r.cordoned.IsZero() && matches(p, r.node.Node) {
				if u.others = append(u.others, r); o.outOfService(r) && r.known.Before(u.since) {
					u.since = r.known
				}
			}
		}
		if u.widenSince(u.since) {
			usages = append(usages, u)
		}
	}
	return usages
}

// widenSince reports false if the policy has not been in force all that time.
func (u *usage) widenSince(t time.Time) bool {
	u.versions, u.limits = nil, limits{}
	nodes := u.mostNodesSince(t)
	for _, b := range u.rulesSince(t) {
		version := b.policy(u.policy.Name)
		if version == nil {
			return false
		}
		l := limitsOf(version, nodes)
		u.versions = append(u.versions, version)
		u.limits = limits{max(u.limits.concurrent, l.concurrent), max(u.limits.unavailable, l.unavailable), max(u.limits.perWindow, l.perWindow)}
	}
	return true
}

func (u *usage) countNodes(keep func(*nodeHistory) bool) (count int) {
	for _, h := range u.nodes {
		if matches(u.policy, h.Node) && !h.joined.IsZero() && keep(h) {
			count++
		}
	}
	return count
}

func (u *usage) mostNodesSince(since time.Time) (most int) {
	for _, newcomer := range u.nodes {
		at := slices.MaxFunc([]time.Time{since, newcomer.joined}, time.Time.Compare)
		most = max(most, u.countNodes(func(h *nodeHistory) bool { return !h.joined.After(at) && (h.gone.IsZero() || !h.gone.Before(at)) }))
	}
	return most
}

func (u *usage) always(holds func(*v1alpha1.NodeRotationPolicySpec) bool) bool {
	return !slices.ContainsFunc(u.versions, func(p *policy) bool { return !holds(&p.Spec) })
}

func (u *usage) exceeded(format string, args ...any) {
	u.broke(budget, "%s %s, but policy %s %s", u.by.name, u.what, u.policy.Name, fmt.Sprintf(format, args...))
}

func (o *oracle) judgeStart(d deed) {
	for _, u := range o.usages(d) {
		u.checkSlots()
		u.checkUnavailable()
		u.checkCooldown()
		u.checkKeepNodes()
		u.checkOpening()
	}
}

// judgeMove holds that pods move, and nodes go, only with a slot. A rotation that has waited needs a new one.
func (o *oracle) judgeMove(d deed) {
	if r := d.rotation; r.firstMove.IsZero() {
		r.firstMove = time.Now()
		if r.waited {
			o.seen["moved after waiting"]++
			for _, u := range o.usages(d) {
				u.checkSlots()
			}
		}
	}
}

func (u *usage) checkSlots() {
	var holders []string
	for _, r := range u.others {
		if !u.holdsSlot(r) {
			continue
		}
		holders = append(holders, r.name)
		byZone := u.always(func(spec *v1alpha1.NodeRotationPolicySpec) bool { return spec.Budget.TopologyKey == labelZone })
		if byZone && r.node.Labels[labelZone] != u.deed.rotation.node.Labels[labelZone] {
			u.exceeded("has rotation %s in flight in another zone", r.name)
		}
	}
	if len(holders) >= u.limits.concurrent {
		u.exceeded("allows %d at a time, and has %v", u.limits.concurrent, holders)
	}
}

func (u *usage) checkUnavailable() {
	var out []string
	for _, h := range u.nodes {
		ours := h.rotation != nil && u.outOfService(h.rotation)
		theirs := h.gone.IsZero() && !h.out.IsZero() && h.out.Before(u.since)
		if h != u.deed.rotation.node && matches(u.policy, h.Node) && (ours || theirs) {
			out = append(out, h.Name)
		}
	}
	if len(out) >= u.limits.unavailable {
		u.exceeded("allows %d out of service, and has %v", u.limits.unavailable, out)
	}
}

// earlier gives the other rotations that surely were charged to the policy.
func (u *usage) earlier() []*rotationHistory {
	return slices.DeleteFunc(slices.Clone(u.others), func(r *rotationHistory) bool {
		// Where someone removes the node at once, nothing may be left to show that it was cordoned.
		traceless := r.firstMove.IsZero() && !r.node.gone.IsZero()
		return traceless || u.forgotten(r) || slices.ContainsFunc(u.rulesSince(r.known), func(b *rulebook) bool { return b.policy(u.policy.Name) == nil })
	})
}

func (u *usage) checkCooldown() {
	granted := u.deed.rotation.granted
	for _, r := range u.earlier() {
		// Times in status are whole seconds.
		rest := granted.Sub(r.ended) + time.Second
		if !r.ended.IsZero() && !r.settled.IsZero() && r.settled.Before(granted) &&
			u.always(func(spec *v1alpha1.NodeRotationPolicySpec) bool {
				return rest+r.finishing < duration(spec.Budget.Cooldown)
			}) {
			u.exceeded("has not had its cooldown since rotation %s ended at %s", r.name, stamp(r.ended))
		}
	}
}

// checkKeepNodes goes by the order of the grants: an old node that is granted later gets a replacement.
func (u *usage) checkKeepNodes() {
	own := u.deed.rotation
	if !own.forEmpty || own.policy != u.policy.Name {
		return
	}
	staying := u.countNodes(func(h *nodeHistory) bool {
		leaving := h.rotation != nil && u.outOfService(h.rotation) && slices.Index(u.rotations, h.rotation) < slices.Index(u.rotations, own)
		return h != own.node && !leaving && (h.gone.IsZero() || !h.gone.Before(own.known))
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
	own := u.deed.rotation
	var allow []v1alpha1.WindowEntry
	for _, b := range u.rulesSince(own.known.Add(-time.Hour)) {
		window := b.window(u.policy.Spec.Windows[0])
		if window == nil && b.from.Equal(u.began) {
			continue
		}
		if window == nil || allow != nil && !reflect.DeepEqual(allow, window.Spec.Allow) {
			return
		}
		allow = window.Spec.Allow
	}
	opening, since := lastStart(allow[0], own.granted), own.known
	var started []string
	for _, r := range u.earlier() {
		if lastStart(allow[0], r.granted).Equal(opening) {
			if started = append(started, r.name); r.granted.After(own.granted) && r.known.Before(since) {
				since = r.known
			}
		}
	}
	if u.widenSince(since) && len(started) >= u.limits.perWindow {
		u.exceeded("allows %d in the opening of %s, and has started %v", u.limits.perWindow, stamp(opening), started)
	}
}
