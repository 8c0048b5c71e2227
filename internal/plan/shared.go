package plan

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
	"github.com/ebbtide-dev/ebbtide/internal/ledger"
	"github.com/ebbtide-dev/ebbtide/internal/state/policy"
	"github.com/ebbtide-dev/ebbtide/internal/state/snapshot"
	"github.com/ebbtide-dev/ebbtide/schedule"
)

// SharedChecks makes the checks that node rotation and pod clean-up have in common.
type SharedChecks struct {
	Timer
	Rules *policy.Rules
	// Questions are what the checks want outside systems to be asked.
	Questions []snapshot.Question
}

// NewSharedChecks prepares the checks for one moment.
func NewSharedChecks(rules *policy.Rules, now time.Time) SharedChecks {
	return SharedChecks{Timer: Timer{Now: now}, Rules: rules}
}

// InvalidPolicy is the blocker for a policy that has problems.
func InvalidPolicy(name string, problems policy.Problems) []Blocker {
	return Block(PolicyInvalid, "policy "+name+" is invalid: "+problems.String(), "correct the policy or its window")
}

// ActivePauses gives a blocker for each pause that covers one of the policies.
func (c *SharedChecks) ActivePauses(target v1alpha1.PauseTarget, policies ...string) []Blocker {
	var blockers []Blocker
	for _, pause := range c.Rules.Pauses {
		covers := func(name string) bool { return pause.Covers(target, name) }
		if !pause.Active(c.Now) || !slices.ContainsFunc(policies, covers) {
			continue
		}
		name := pause.Object.Name
		cause := "pause " + name + ": " + pause.Object.Spec.Reason
		cure := "ebbtide resume " + name
		if len(pause.Problems) > 0 {
			cause = "pause " + name + " cannot be read, so it pauses everything: " + pause.Problems.String()
		} else if !pause.Until.IsZero() {
			c.WakeAt(pause.Until)
			cure += ", or wait until " + FormatTime(pause.Until)
		}
		blockers = append(blockers, Blocker{Reason: Paused, Cause: cause, Cure: cure})
	}
	return blockers
}

// ClosedWindows gives a blocker if the calendar is closed. The windows are the names that its message shows.
func (c *SharedChecks) ClosedWindows(calendar *schedule.Calendar, windows []string) []Blocker {
	state := calendar.At(c.Now)
	c.WakeAt(state.Until)
	if state.Open {
		return nil
	}
	// The message names the active deny, so it changes if a deny begins or ends while the calendar stays closed.
	c.WakeAt(calendar.DenyOnly().At(c.Now).Until)

	cause := "window " + strings.Join(windows, ", ") + " is closed"
	switch {
	case state.Deny != "":
		cause = "deny " + state.Deny + " is active"
	case len(windows) == 0:
		cause = "the policy lists no windows"
	}
	if state.Until.IsZero() || state.Bound {
		return Block(WindowClosed, cause, "no opening is in sight: add an allow entry, or shorten a deny")
	}
	return Block(WindowClosed, cause, "wait until "+FormatTime(state.Until))
}

// SpentOpening is the blocker for a maxPerWindow that is used up. The unit is what the limit counts.
func (c *SharedChecks) SpentOpening(policyName string, account ledger.Account, calendar *schedule.Calendar, limit int, unit string) []Blocker {
	spend := account.Current(calendar, c.Now)
	if spend == nil || limit == 0 {
		return Block(MaxPerWindow, "policy "+policyName+" allows no "+unit+" in an opening", "raise its budget.maxPerWindow")
	}
	c.WakeAt(account.NextReset(calendar, c.Now))
	if spend.Unknown {
		return Block(MaxPerWindow,
			"the ledger was lost, so policy "+policyName+" takes this opening's budget as used up",
			"wait for the next opening")
	}
	return Block(MaxPerWindow,
		fmt.Sprintf("policy %s has used its %d %s for this opening", policyName, limit, unit),
		"wait for the next opening, or raise budget.maxPerWindow")
}

// IsRecent reports whether an answer is younger than maxAge. A question that has no answer yet has no recent one.
func (c *SharedChecks) IsRecent(answer snapshot.Answer, maxAge time.Duration) bool {
	return c.Now.Before(answer.Answered.Add(maxAge))
}

// KeepRecent has a question asked again if its answer is older than maxAge, and else asks to be woken when it will be.
func (c *SharedChecks) KeepRecent(question snapshot.Question, answer snapshot.Answer, maxAge time.Duration) {
	if c.IsRecent(answer, maxAge) {
		c.WakeAt(answer.Answered.Add(maxAge))
	} else if !slices.Contains(c.Questions, question) {
		c.Questions = append(c.Questions, question)
	}
}
