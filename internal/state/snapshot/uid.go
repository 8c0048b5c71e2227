package snapshot

import (
	"strings"

	"github.com/google/uuid"
	"k8s.io/apimachinery/pkg/types"
)

// PodUID is a packed UID, which takes a third of the memory of its text. It can be compared.
type PodUID struct {
	// packed is the 16 bytes of a UUID. Any other UID is kept as text, after textPrefix.
	packed string
}

// textPrefix is longer than a packed UUID, so the length tells the two forms apart.
const textPrefix = "this is no UUID: "

// PackUID packs a UID.
func PackUID(uid types.UID) PodUID {
	// Only the API server's own spelling can be restored from the bytes.
	if id, err := uuid.Parse(string(uid)); err == nil && id.String() == string(uid) {
		return PodUID{string(id[:])}
	}
	return PodUID{textPrefix + string(uid)}
}

// Unpack gives the UID as the API server has it.
func (u PodUID) Unpack() types.UID {
	if id, err := uuid.FromBytes([]byte(u.packed)); err == nil {
		return types.UID(id.String())
	}
	return types.UID(strings.TrimPrefix(u.packed, textPrefix))
}

// Compare orders UIDs.
func (u PodUID) Compare(other PodUID) int { return strings.Compare(u.packed, other.packed) }

func (u PodUID) String() string { return string(u.Unpack()) }
