package ledgerclient

import (
	"context"
	"fmt"
	"time"

	"github.com/ebbtide-dev/ebbtide/internal/ledger"
)

// OverdueAfter is how long a write may go unanswered before status says so. The write itself goes on.
const OverdueAfter = 10 * time.Second

// ErrOverdue stands for the result of a write that is still unanswered.
var ErrOverdue = fmt.Errorf("the API server has not answered for %s", OverdueAfter)

// DescribeFailure gives the sentence with which status names a failed write.
func DescribeFailure(err error) string { return "the ledger cannot be written: " + err.Error() }

// Probe finds out whether the ledger can be written. The API server would not store a write that changes
// nothing, so this one is counted as clean-up's, which makes no other writer lose its compare-and-swap.
func (c *Client) Probe(ctx context.Context) error {
	return c.retryOnConflict(ctx, func(latest *ledger.Ledger) error { return c.writeForCleanup(ctx, latest) })
}
