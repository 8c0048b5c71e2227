package podplan

import (
	"github.com/ebbtide-dev/ebbtide/budgets"
	"github.com/ebbtide-dev/ebbtide/internal/ledger"
	"github.com/ebbtide-dev/ebbtide/internal/plan"
)

// countOpening works out what is left of maxPerWindow. Its blocker is kept apart from the others, because removals
// that have already been reserved in the ledger may go on when the ledger has no more to give.
func (p *planner) countOpening(queue *Queue, accounts *ledger.CleanupAccounts) {
	cleanupPolicy := queue.Policy
	if !cleanupPolicy.CountsOpenings() {
		queue.Remaining = budgets.Unlimited
		return
	}
	calendar := cleanupPolicy.Hours.Calendar
	account := accounts.Of(cleanupPolicy)
	queue.Remaining = max(0, cleanupPolicy.PerWindow-account.Current(calendar, p.Now).Used())
	if queue.Remaining == 0 {
		queue.Spent = p.SpentOpening(cleanupPolicy.Name, account, calendar, cleanupPolicy.PerWindow, "removals")
		return
	}
	p.WakeAt(account.NextReset(calendar, p.Now))
	if !accounts.HasRoomFor(cleanupPolicy) {
		queue.Spent = plan.Block(plan.MaxPerWindow,
			"the ledger has no room to count the removals of policy "+cleanupPolicy.Name+", since too many policies, deleted ones included, have a count in this opening",
			"wait for the next opening, use fewer policies, or leave out budget.maxPerWindow")
	}
}
