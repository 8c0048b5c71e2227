package freshness

import "time"

// outage is a time during which no watch has been seen to work.
type outage struct {
	since time.Time
	cause string
}

// WatchFailed says that the kind has had no working watch since that time, and why.
func (k *Kind) WatchFailed(since time.Time, cause string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.outage.since.IsZero() {
		k.outage.since = since
		k.notify()
	}
	k.outage.cause = cause
}

// WatchWorks says that a watch has shown itself to be alive.
func (k *Kind) WatchWorks() {
	k.mu.Lock()
	defer k.mu.Unlock()
	if !k.needsProof() {
		return
	}
	k.outage = outage{}
	if !k.awaitsList {
		k.distrust = ""
	}
	k.notify()
}

// AwaitsWorkingWatch reports whether something has gone wrong since a watch last worked.
func (k *Kind) AwaitsWorkingWatch() bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.needsProof()
}

func (k *Kind) needsProof() bool { return k.outage.cause != "" || k.distrust != "" }

// Distrust keeps the kind stale until it has been listed again, and a watch after that list has worked.
// A new list alone would hide a watch that is silent each time.
func (k *Kind) Distrust(cause string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.distrust = cause
	k.awaitsList = true
}

// StopWatching says that an optional kind has gone from the cluster, or from our rights. It is then unseen, and not stale.
func (k *Kind) StopWatching() {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.listedAt = time.Time{}
	k.doubts = nil
	k.outage = outage{}
	k.distrust = ""
	k.notify()
}

// Verdict says whether the snapshot's records of a kind can be trusted.
type Verdict struct {
	// Stale says why they cannot, or is "".
	Stale string
	// Contradicted is set if a live read has shown that they are wrong now.
	Contradicted bool
	// ChangesAt is when they become stale unless the watch catches up, or is zero.
	ChangesAt time.Time
	// ListedAt is when the kind was last listed. It is zero if the kind is not watched.
	ListedAt time.Time
}

// Limits say when a kind that is behind the API server becomes stale.
type Limits struct {
	// Lag is how long an event may take after a live read has shown that it is missing.
	Lag time.Duration
	// Outage is how long there may be no working watch.
	Outage time.Duration
}

// Judge gives the verdict at that time.
func (k *Kind) Judge(now time.Time, limits Limits) Verdict {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.listedAt.IsZero() {
		return Verdict{}
	}
	verdict := Verdict{Stale: k.distrust, ListedAt: k.listedAt}
	if doubt := k.confirmedDoubt(); doubt != nil {
		verdict.Contradicted = verdict.weigh(doubt.contradiction, doubt.confirmedAt.Add(limits.Lag), now)
	}
	// An outage comes last, so that it is the cause that is shown: it also explains any contradiction.
	if k.outage.cause != "" {
		verdict.weigh(k.outage.cause, k.outage.since.Add(limits.Outage), now)
	}
	return verdict
}

// weigh records a cause that counts from a deadline, and reports whether that has come.
func (v *Verdict) weigh(cause string, deadline, now time.Time) (counts bool) {
	if !now.Before(deadline) {
		v.Stale = cause
		return true
	}
	if v.ChangesAt.IsZero() || deadline.Before(v.ChangesAt) {
		v.ChangesAt = deadline
	}
	return false
}
