package ledgerclient

import (
	"maps"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/ebbtide-dev/ebbtide/internal/ledger"
	"github.com/ebbtide-dev/ebbtide/internal/state/snapshot"
)

// accountRetention is how long the account of a deleted node policy is kept, so that recreating it resets nothing.
const accountRetention = 7 * 24 * time.Hour

// prune drops the entries about nodes that no longer matter. It is part of every Commit, so it needs no write of its own.
func (c *Client) prune(updated *ledger.Ledger) {
	updated.PruneCredits()
	now := c.Clock.Now()
	c.View.Read(func(s *snapshot.Snapshot) {
		maps.DeleteFunc(updated.Accounts, func(key string, account ledger.Account) bool {
			name, isNodeAccount := strings.CutPrefix(key, ledger.NodeAccount(""))
			return isNodeAccount && !usedSince(account, now.Add(-accountRetention)) && s.Rules().NodePolicy(name) == nil
		})
		pruneSetbacks(updated, s, now)
	})
}

func usedSince(account ledger.Account, since time.Time) bool {
	if account.Spend != nil && account.Spend.OpeningEnd.After(since) {
		return true
	}
	return account.LastEnd != nil && account.LastEnd.After(since)
}

// pruneSetbacks forgets the nodes that are gone, once their back-off is over.
func pruneSetbacks(updated *ledger.Ledger, s *snapshot.Snapshot, now time.Time) {
	if len(updated.Setbacks) == 0 {
		return
	}
	present := make(map[types.UID]bool, len(s.Nodes))
	for _, node := range s.Nodes {
		present[node.UID] = true
	}
	maps.DeleteFunc(updated.Setbacks, func(uid types.UID, setback ledger.Setback) bool {
		return !present[uid] && now.After(setback.Until.Time)
	})
}
