package plan

import "github.com/ebbtide-dev/ebbtide/internal/ledger"

// UnreadyLedger gives a blocker unless the ledger can record what is spent. failure says why it cannot be written, or is "".
func UnreadyLedger(l *ledger.Ledger, failure string) []Blocker {
	if failure != "" {
		return Block(LedgerNotReady, "the ledger cannot be written: "+failure, "put that right; the controller keeps trying")
	}
	if l.Ready {
		return nil
	}
	return Block(LedgerNotReady, "the controller has not set up its ledger", "check that the controller is running")
}
