package plan

import "github.com/ebbtide-dev/ebbtide/internal/ledger"

// UnreadyLedger gives a blocker unless the ledger can record what is spent. failure is the
// sentence that says why it cannot be written, or "".
func UnreadyLedger(l *ledger.Ledger, failure string) []Blocker {
	if failure != "" {
		return Block(LedgerNotReady, failure, "check the API server, and what may refuse or delay writes to ledgers.internal.ebbtide.dev; the controller keeps trying")
	}
	if l.Ready {
		return nil
	}
	return Block(LedgerNotReady, "the controller has not set up its ledger", "check that the controller is running")
}
