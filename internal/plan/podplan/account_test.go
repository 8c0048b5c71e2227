package podplan

import (
	"fmt"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
	"github.com/ebbtide-dev/ebbtide/internal/ledger"
	"github.com/ebbtide-dev/ebbtide/internal/plan"
	"github.com/ebbtide-dev/ebbtide/internal/state/policy"
	"github.com/ebbtide-dev/ebbtide/internal/state/snapshot"
)

func TestAPolicyThatTheLedgerHasNoRoomForWaits(t *testing.T) {
	now := time.Date(2027, 1, 4, 10, 0, 0, 0, time.UTC)
	for name, row := range map[string]struct {
		fill          func(*ledger.CleanupAccounts, *policy.CleanupPolicy)
		wantRemaining int
		wantNoRoom    bool
	}{
		"the others have spent": {func(a *ledger.CleanupAccounts, p *policy.CleanupPolicy) { a.Charge(p, 1) }, 10, true},
		"every count was lost":  {(*ledger.CleanupAccounts).MarkUnknown, 0, false},
	} {
		window := &v1alpha1.MaintenanceWindow{ObjectMeta: metav1.ObjectMeta{Name: "day"}}
		window.Spec.Allow = []v1alpha1.WindowEntry{{Schedule: "0 9 * * *", Duration: "7h"}}
		last := &v1alpha1.PodCleanupPolicy{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "the-last-to-ask"}}
		last.Spec.TTLAfterFinished = "0s"
		last.Spec.Windows = []v1alpha1.ObjectName{"day"}
		last.Spec.Budget = &v1alpha1.PodBudget{MaxPerWindow: new(int32(10))}
		s := snapshot.New(now)
		s.Put(window, now)
		s.Put(last, now)
		s.Ledger.Ready = true
		accounts := s.Ledger.CleanupAccounts(now)
		for i := range 5000 {
			other := *s.Rules().CleanupPolicies[0]
			other.Name = fmt.Sprint("shop/p", i)
			row.fill(accounts, &other)
		}

		queue := Decide(s, now).Queues[0]
		if len(queue.Spent) != 1 || queue.Spent[0].Reason != plan.MaxPerWindow {
			t.Fatalf("%s: it is held by %v", name, queue.Spent)
		}
		if cause := queue.Spent[0].Cause; queue.Remaining != row.wantRemaining || strings.Contains(cause, "no room") != row.wantNoRoom {
			t.Errorf("%s: %d removals remain, and the cause is %q", name, queue.Remaining, cause)
		}
	}
}
