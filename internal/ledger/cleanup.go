package ledger

import (
	"maps"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/ebbtide-dev/ebbtide/internal/state/policy"
)

// Tenants can create policies without end, so the accounts of clean-up policies are bounded. The bounds are in
// bytes, since tenants also choose how long their names are. An ordinary account takes about 160.
const (
	// maxCleanupBytes is what the entries about nodes, at their own bounds, leave of the 1.5 MiB that etcd accepts.
	maxCleanupBytes = 384 << 10
	// sharedBytes go to whoever asks first. The rest is for the namespaces that have less than namespaceBytes.
	sharedBytes    = maxCleanupBytes / 2
	namespaceBytes = 2 << 10
	// clusterBytes are there for the cluster policies, whatever tenants have taken.
	clusterBytes = 32 << 10
	// accountBytes is the JSON of an account, without its key and its windows.
	accountBytes = 130
)

const (
	podAccountPrefix = "pods:"
	// lostAccounts is the key of one unknown spend that stands for all the policies for which a rebuilt
	// ledger had no room. No policy can have this name.
	lostAccounts = podAccountPrefix + "*"
)

func isPodAccount(key string) bool { return strings.HasPrefix(key, podAccountPrefix) }

// FollowsByCleanupAlone reports whether this is a later version of a ledger, with no write between the two but
// those of clean-up. The API server raises the generation by one for each write, whoever makes it.
func (l *Ledger) FollowsByCleanupAlone(earlier *Ledger) bool {
	cleanupWrites := l.CleanupWrites - earlier.CleanupWrites
	return l.UID == earlier.UID && cleanupWrites > 0 && cleanupWrites == l.Generation-earlier.Generation
}

// Rebase makes an edited ledger into an edit of a later version, which must follow it by clean-up alone.
func (l *Ledger) Rebase(later *Ledger) {
	later.ObjectMeta.DeepCopyInto(&l.ObjectMeta)
	l.CleanupWrites = later.CleanupWrites
	maps.DeleteFunc(l.Accounts, func(key string, _ Account) bool { return isPodAccount(key) })
	for key, account := range later.Accounts {
		if isPodAccount(key) {
			l.Edit(key, account.DeepCopyInto)
		}
	}
}

// EndedCleanupAccounts gives the keys of the clean-up accounts that can hold back no removal any more.
func (l *Ledger) EndedCleanupAccounts(rules *policy.Rules, now time.Time) (keys []string) {
	counting := map[string]*policy.CleanupPolicy{}
	lostStillCounts := false
	for _, p := range rules.CleanupPolicies {
		if p.CountsOpenings() {
			counting[PodAccount(p.Name)] = p
			lostStillCounts = lostStillCounts || l.Accounts[lostAccounts].Current(p.Hours.Calendar, now) != nil
		}
	}
	for key, account := range l.Accounts {
		var ended bool
		switch p := counting[key]; {
		case key == lostAccounts:
			ended = !lostStillCounts
		case p != nil:
			ended = account.Current(p.Hours.Calendar, now).Used() == 0
		case isPodAccount(key):
			ended = account.endedWithoutPolicy(rules, now)
		}
		if ended {
			keys = append(keys, key)
		}
	}
	return keys
}

// endedWithoutPolicy is false until the opening in which the count began is over, even if that has been
// lengthened since. So to delete a policy and create it again resets nothing.
func (a Account) endedWithoutPolicy(rules *policy.Rules, now time.Time) bool {
	calendar := rules.Hours(a.Windows...).Calendar
	if a.Current(calendar, now).Used() == 0 {
		return true
	}
	opening, _ := calendar.Opening(now)
	return !now.Before(a.Spend.OpeningEnd.Time) && !now.Before(opening.End)
}

// CleanupAccounts opens and charges the accounts of clean-up policies at one moment, within their bounds.
// +kubebuilder:object:generate=false
type CleanupAccounts struct {
	ledger *Ledger
	now    time.Time
	// bytesByNamespace has the cluster policies under "".
	bytesByNamespace map[string]int
	bytes            int
}

// CleanupAccounts measures the accounts of clean-up policies.
func (l *Ledger) CleanupAccounts(now time.Time) *CleanupAccounts {
	accounts := &CleanupAccounts{ledger: l, now: now, bytesByNamespace: map[string]int{}}
	for key, account := range l.Accounts {
		if name, ok := strings.CutPrefix(key, podAccountPrefix); ok {
			namespace, _, isNamespaced := strings.Cut(name, "/")
			if !isNamespaced {
				namespace = ""
			}
			accounts.count(namespace, sizeOfAccount(key, account.Windows))
		}
	}
	return accounts
}

func sizeOfAccount(key string, windows []string) int {
	size := accountBytes + len(key)
	for _, window := range windows {
		size += len(window) + len(`"",`)
	}
	return size
}

func (c *CleanupAccounts) count(namespace string, size int) {
	c.bytesByNamespace[namespace] += size
	// A ledger that was stored without these bounds can have more than that from one tenant, which must not shut out the rest.
	if c.bytesByNamespace[namespace] <= sharedBytes {
		c.bytes += size
	}
}

func (c *CleanupAccounts) has(p *policy.CleanupPolicy) bool {
	_, exists := c.ledger.Accounts[PodAccount(p.Name)]
	return exists
}

// HasRoomFor reports whether the policy has an account, or may open one.
func (c *CleanupAccounts) HasRoomFor(p *policy.CleanupPolicy) bool {
	size := sizeOfAccount(PodAccount(p.Name), p.Windows)
	own := c.bytesByNamespace[p.Namespace] + size
	total := c.bytes + size
	switch {
	case c.has(p), total <= sharedBytes && own <= sharedBytes:
		return true
	case p.Namespace == "":
		return own <= clusterBytes
	}
	return own <= namespaceBytes && total <= maxCleanupBytes-clusterBytes
}

// Of gives the account that limits a policy. It is empty if the policy has spent nothing.
func (c *CleanupAccounts) Of(p *policy.CleanupPolicy) Account {
	if c.has(p) {
		return c.ledger.Accounts[PodAccount(p.Name)]
	}
	return c.ledger.Accounts[lostAccounts]
}

// Charge adds up to want removals to a policy's count, as far as its maxPerWindow and the bounds allow, and says how many.
func (c *CleanupAccounts) Charge(p *policy.CleanupPolicy, want int) (charged int) {
	left := p.PerWindow - c.Of(p).Current(p.Hours.Calendar, c.now).Used()
	charged = min(want, left)
	if charged <= 0 || !c.HasRoomFor(p) {
		return 0
	}
	c.edit(p, func(account *Account) { account.Charge(p.Hours.Calendar, c.now, charged) })
	return charged
}

// MarkUnknown takes a policy's maxPerWindow as used up until its next opening.
func (c *CleanupAccounts) MarkUnknown(p *policy.CleanupPolicy) {
	if c.HasRoomFor(p) {
		c.edit(p, func(account *Account) { account.MarkUnknown(p.Hours.Calendar, c.now) })
		return
	}
	now := metav1.NewMicroTime(c.now)
	c.ledger.Edit(lostAccounts, func(account *Account) { account.Spend = &Spend{Unknown: true, Began: now, OpeningEnd: now} })
}

func (c *CleanupAccounts) edit(p *policy.CleanupPolicy, change func(*Account)) {
	key := PodAccount(p.Name)
	if !c.has(p) {
		c.ledger.Edit(key, func(account *Account) { account.Windows = p.Windows })
		c.count(p.Namespace, sizeOfAccount(key, p.Windows))
	}
	c.ledger.Edit(key, change)
}
