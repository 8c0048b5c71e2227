package snapshot

import (
	"testing"

	"k8s.io/apimachinery/pkg/types"
)

func TestAPackedUIDIsRestoredAsItWasWritten(t *testing.T) {
	seen := map[PodUID]types.UID{}
	for _, uid := range []types.UID{
		"7d1f6c1e-0000-4000-8000-00000000000a",
		"7D1F6C1E-0000-4000-8000-00000000000A",
		"7d1f6c1e00004000800000000000000a",
		"sixteen-letters!",
		textPrefix,
		"",
	} {
		packed := PackUID(uid)
		if got := packed.Unpack(); got != uid {
			t.Errorf("%q came back as %q", uid, got)
		}
		if other, taken := seen[packed]; taken {
			t.Errorf("%q and %q are packed alike", uid, other)
		}
		seen[packed] = uid
	}
}
