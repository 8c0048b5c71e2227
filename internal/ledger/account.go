package ledger

import (
	"slices"
	"sort"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/ebbtide-dev/ebbtide/budgets"
	"github.com/ebbtide-dev/ebbtide/schedule"
)

const (
	// refillSpan is how soon after an empty node went a new node is taken for its replacement.
	refillSpan = 15 * time.Minute
	// maxRefills is how many such spans an account keeps.
	maxRefills = 64
	// resetSearchSeconds is how far ahead NextReset looks.
	resetSearchSeconds = 24 * 60 * 60
)

// NodeAccount is the key of a NodeRotationPolicy's account.
func NodeAccount(policy string) string { return "nodes:" + policy }

// PodAccount is the key of a clean-up policy's account.
func PodAccount(policy string) string { return podAccountPrefix + policy }

// Edit changes one account, which it creates if need be.
func (l *Ledger) Edit(key string, change func(*Account)) {
	account := l.Accounts[key]
	change(&account)
	if l.Accounts == nil {
		l.Accounts = map[string]Account{}
	}
	l.Accounts[key] = account
}

// Current gives the spend that counts now, or nil. A count ends only when the opening in which it
// began has ended and another has begun, so neither a deny nor an edit of the window resets it.
func (a Account) Current(calendar *schedule.Calendar, now time.Time) *Spend {
	if a.Spend == nil || now.Before(a.Spend.OpeningEnd.Time) {
		return a.Spend
	}
	if opening, ok := calendar.Opening(now); ok && opening.Start.After(a.Spend.Began.Time) {
		return nil
	}
	return a.Spend
}

// NextReset gives the time at which the running count ends, or a time before that at which to ask again.
// It is zero if no count is running.
func (a Account) NextReset(calendar *schedule.Calendar, now time.Time) time.Time {
	spend := a.Current(calendar, now)
	if spend == nil {
		return time.Time{}
	}
	if now.Before(spend.OpeningEnd.Time) {
		return spend.OpeningEnd.Time
	}
	// The next opening may begin during a deny, when the calendar stays closed and so reports no change.
	// Search for the first second at which the count is over instead.
	after := func(seconds int) time.Time {
		return now.Truncate(time.Second).Add(time.Duration(seconds) * time.Second)
	}
	seconds := sort.Search(resetSearchSeconds, func(seconds int) bool {
		return a.Current(calendar, after(seconds)) == nil
	})
	return after(seconds)
}

// Used gives the count that goes against maxPerWindow. An unknown one uses up any limit.
func (s *Spend) Used() int {
	switch {
	case s == nil:
		return 0
	case s.Unknown:
		return budgets.Unlimited
	}
	return int(s.Count)
}

// Charge adds n to the spend of the current opening, or of the last one if none is active.
func (a *Account) Charge(calendar *schedule.Calendar, now time.Time, n int) {
	spend := Spend{Began: metav1.NewMicroTime(now), OpeningEnd: metav1.NewMicroTime(now)}
	if current := a.Current(calendar, now); current != nil {
		spend = *current
	} else if opening, ok := calendar.Opening(now); ok {
		spend.OpeningEnd = metav1.NewMicroTime(opening.End)
	}
	spend.Count += int32(n)
	a.Spend = &spend
}

// MarkUnknown takes the limit as used up until the next opening.
func (a *Account) MarkUnknown(calendar *schedule.Calendar, now time.Time) {
	a.Charge(calendar, now, 0)
	a.Spend.Unknown = true
}

// Refund takes back n that was charged at that time and not used, unless a new count has begun since.
func (a *Account) Refund(charged time.Time, n int) {
	if a.Spend != nil && !charged.Before(a.Spend.Began.Time) {
		spend := *a.Spend
		spend.Count = max(0, spend.Count-int32(n))
		a.Spend = &spend
	}
}

// NoteEnd starts the cooldown, unless a later end already has.
func (a *Account) NoteEnd(at time.Time) {
	if a.LastEnd == nil || at.After(a.LastEnd.Time) {
		a.LastEnd = new(metav1.NewMicroTime(at))
	}
}

// NoteEmptied records that an empty node, cordoned at from, had gone at to.
func (a *Account) NoteEmptied(from, to time.Time) {
	span := Span{
		From: metav1.NewTime(from.Truncate(time.Second)),
		To:   metav1.NewTime(to.Add(refillSpan)),
	}
	refills := slices.Clone(a.Refills)
	// A span that overlaps the last one is merged with it.
	if last := len(refills) - 1; last >= 0 && !refills[last].To.Before(&span.From) {
		if refills[last].From.Before(&span.From) {
			span.From = refills[last].From
		}
		refills = refills[:last]
	}
	refills = append(refills, span)
	excess := max(0, len(refills)-maxRefills)
	a.Refills = refills[excess:]
}

// IsRefill reports whether a node of that creation time may have replaced an empty one.
func (a Account) IsRefill(created time.Time) bool {
	return slices.ContainsFunc(a.Refills, func(span Span) bool {
		return !created.Before(span.From.Time) && created.Before(span.To.Time)
	})
}
