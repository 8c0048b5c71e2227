package snapshot

import (
	"iter"
	"maps"
	"slices"
	"strings"
	"unique"

	"k8s.io/apimachinery/pkg/labels"
)

// Labels is a packed label set. It costs a fraction of a map, and can be compared.
//
// Keys are most of a label set's bytes, and objects whose values differ still have the same keys. So
// the keys are kept apart, in one copy for all such objects.
type Labels struct {
	// keys is a list in sorted order. It is zero if there are no labels.
	keys unique.Handle[string]
	// values is a list in the order of keys.
	values string
}

const (
	// itemEnd follows each item of a packed list. No key or value can contain it.
	itemEnd = '\x00'
	// usualLabels is a number of labels that few objects exceed.
	usualLabels = 32
)

// PackLabels packs a label set.
func PackLabels(set map[string]string) Labels {
	if len(set) == 0 {
		return Labels{}
	}
	keys := slices.AppendSeq(make([]string, 0, usualLabels), maps.Keys(set))
	slices.Sort(keys)
	values := make([]string, 0, usualLabels)
	for _, key := range keys {
		values = append(values, set[key])
	}
	return Labels{keys: unique.Make(packList(keys)), values: packList(values)}
}

func packList(items []string) string { return strings.Join(append(items, ""), string(itemEnd)) }

// cutItem gives the first item of a packed list that is not empty, and the rest of the list.
func cutItem(list string) (item, rest string) {
	end := strings.IndexByte(list, itemEnd)
	return list[:end], list[end+1:]
}

// all gives each key with its value.
func (l Labels) all() iter.Seq2[string, string] {
	return func(yield func(key, value string) bool) {
		if l.values == "" {
			return
		}
		keys := l.keys.Value()
		values := l.values
		for keys != "" && values != "" {
			var key, value string
			key, keys = cutItem(keys)
			value, values = cutItem(values)
			if !yield(key, value) {
				return
			}
		}
	}
}

// Lookup gives a label's value, and whether it is there.
func (l Labels) Lookup(wanted string) (string, bool) {
	for key, value := range l.all() {
		if key == wanted {
			return value, true
		}
	}
	return "", false
}

// Has reports whether the label is there.
func (l Labels) Has(key string) bool {
	_, ok := l.Lookup(key)
	return ok
}

// Get gives a label's value, or "".
func (l Labels) Get(key string) string {
	value, _ := l.Lookup(key)
	return value
}

// Unpack gives the labels as a map.
func (l Labels) Unpack() map[string]string { return maps.Collect(l.all()) }

// String gives the labels as kubectl shows them.
func (l Labels) String() string { return labels.Set(l.Unpack()).String() }
