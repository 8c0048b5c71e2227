package ledger

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/ebbtide-dev/ebbtide/internal/state/policy"
)

// countingPolicy has a maxPerWindow of 10. With no namespace, it is a cluster policy.
func countingPolicy(hours *policy.Hours, namespace, name string) *policy.CleanupPolicy {
	if namespace != "" {
		name = namespace + "/" + name
	}
	return &policy.CleanupPolicy{Name: name, Namespace: namespace, Windows: []string{"w"}, Hours: hours, PerWindow: 10}
}

func TestOneTenantCannotFillTheLedger(t *testing.T) {
	hours := &policy.Hours{Calendar: nineToFour(t)}
	for _, nameLength := range []int{1, 240} {
		accounts := new(Ledger).CleanupAccounts(hour(10))
		const policies = 5000
		opened := 0
		for i := range policies {
			opened += accounts.Charge(countingPolicy(hours, "greedy", fmt.Sprint(strings.Repeat("p", nameLength), i)), 1)
		}
		if opened == 0 || opened == policies {
			t.Errorf("with names of %d letters, %d of %d policies got an account", nameLength, opened, policies)
		}
		for _, other := range []*policy.CleanupPolicy{countingPolicy(hours, "modest", "p"), countingPolicy(hours, "", "p")} {
			if accounts.Charge(other, 1) != 1 {
				t.Errorf("with names of %d letters, no room was left for policy %s", nameLength, other.Name)
			}
		}
	}
}

func TestManyTenantsStayWithinTheBound(t *testing.T) {
	hours := &policy.Hours{Calendar: nineToFour(t)}
	var l Ledger
	accounts := l.CleanupAccounts(hour(10))
	for i := range 20_000 {
		accounts.Charge(countingPolicy(hours, fmt.Sprint("tenant-", i), "evicted"), 10)
	}
	if accounts.Charge(countingPolicy(hours, "", "evicted"), 1) != 1 {
		t.Error("no room was left for a cluster policy")
	}
	stored, err := json.Marshal(l.Accounts)
	if err != nil {
		t.Fatal(err)
	}
	if len(stored) > maxCleanupBytes || len(l.Accounts) < 2000 {
		t.Errorf("%d accounts take %d bytes", len(l.Accounts), len(stored))
	}
}

func TestARebuiltLedgerHoldsThePoliciesThatItHasNoRoomFor(t *testing.T) {
	hours := &policy.Hours{Calendar: nineToFour(t)}
	var l Ledger
	accounts := l.CleanupAccounts(hour(10))
	var last *policy.CleanupPolicy
	for i := range 5000 {
		last = countingPolicy(hours, "greedy", fmt.Sprint("p", i))
		accounts.MarkUnknown(last)
	}
	// Room is made by the end of other accounts, which must not give this policy a fresh budget.
	for i := range 100 {
		delete(l.Accounts, PodAccount(fmt.Sprint("greedy/p", i)))
	}
	if charged := l.CleanupAccounts(hour(11)).Charge(last, 1); charged != 0 {
		t.Errorf("in the same opening, %d were charged", charged)
	}
	if charged := l.CleanupAccounts(hour(24+10)).Charge(last, 1); charged != 1 {
		t.Errorf("in the next opening, %d were charged", charged)
	}
}
