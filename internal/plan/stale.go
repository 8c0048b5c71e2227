package plan

import (
	"maps"
	"slices"
	"strings"

	"github.com/ebbtide-dev/ebbtide/internal/state/snapshot"
)

// StaleKinds gives a blocker if the records of a kind that matters cannot be trusted. When the API server is
// out of reach every kind is stale, so one blocker names them all, with the cause for the first.
func StaleKinds(snap *snapshot.Snapshot, matters func(kind string) bool) []Blocker {
	if len(snap.Stale) == 0 {
		return nil
	}
	kinds := slices.DeleteFunc(slices.Sorted(maps.Keys(snap.Stale)), func(kind string) bool { return !matters(kind) })
	if len(kinds) == 0 {
		return nil
	}
	cause := "the controller's cache of " + kinds[0] + " objects is stale: " + snap.Stale[kinds[0]]
	if others := kinds[1:]; len(others) > 0 {
		cause += "; also stale: " + strings.Join(others, ", ")
	}
	return Block(StaleCache, cause, "the controller lists them again by itself; if this lasts, check its rights and its connection to the API server")
}
