package podplan

import (
	"github.com/ebbtide-dev/ebbtide/internal/ledger"
	"github.com/ebbtide-dev/ebbtide/internal/plan"
)

// checkRoomForAccount holds a policy whose maxPerWindow has something left, but which the ledger cannot count.
func (p *planner) checkRoomForAccount(queue *Queue, accounts *ledger.CleanupAccounts) {
	cleanupPolicy := queue.Policy
	if !cleanupPolicy.CountsOpenings() || len(queue.Spent) > 0 {
		return
	}
	calendar := cleanupPolicy.Hours.Calendar
	account := accounts.Of(cleanupPolicy)
	switch {
	case account.Current(calendar, p.Now).Used() >= cleanupPolicy.PerWindow:
		// The ledger was rebuilt, and had no room to say of this policy alone that its count was lost.
		queue.Remaining = 0
		queue.Spent = p.SpentOpening(cleanupPolicy.Name, account, calendar, cleanupPolicy.PerWindow, "removals")
	case !accounts.HasRoomFor(cleanupPolicy):
		queue.Spent = plan.Block(plan.MaxPerWindow,
			"the ledger has no room to count the removals of policy "+cleanupPolicy.Name+", since too many policies, deleted ones included, have a count in this opening",
			"wait for the next opening, use fewer policies, or leave out budget.maxPerWindow")
	}
}
