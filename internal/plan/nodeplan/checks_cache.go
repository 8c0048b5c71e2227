package nodeplan

import "github.com/ebbtide-dev/ebbtide/internal/plan"

// cacheIsStale holds every node, whichever kind is stale. A wrong grant costs far more than a late one.
func cacheIsStale(p *Planner, _ *Candidate) []plan.Blocker {
	return plan.StaleKinds(p.snapshot, func(string) bool { return true })
}
