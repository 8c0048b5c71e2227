package cleanup

import (
	"maps"
	"slices"

	"github.com/ebbtide-dev/ebbtide/internal/state/policy"
)

// edits is how the rules have changed since a plan was made. After an edit, another policy may own a pod, so the
// pods that it concerns wait for the next plan. A tenant's edit concerns only its own namespace: otherwise a tenant
// that never stops editing would stop clean-up for all.
type edits struct {
	planned, latest *policy.Rules
	everywhere      bool
	namespaces      map[string]bool
}

// compareWith works out the differences from the cache's rules, if those are new.
func (e *edits) compareWith(latest *policy.Rules) {
	if e.planned == nil || latest == e.latest {
		return
	}
	e.latest = latest
	inOnlyOne := map[policy.Object]bool{}
	for _, p := range slices.Concat(e.planned.CleanupPolicies, latest.CleanupPolicies) {
		inOnlyOne[p.Object] = !inOnlyOne[p.Object]
	}
	e.namespaces = map[string]bool{}
	for object, edited := range inOnlyOne {
		if edited {
			e.namespaces[object.GetNamespace()] = true
		}
	}
	sameCalendar := maps.Equal(e.planned.Windows, latest.Windows) && slices.Equal(e.planned.Pauses, latest.Pauses)
	e.everywhere = e.namespaces[""] || !sameCalendar
}

func (e *edits) concern(namespace string) bool { return e.everywhere || e.namespaces[namespace] }
