package icalendar

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/unicode/norm"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
	"github.com/ebbtide-dev/ebbtide/schedule"
)

const (
	maxEntryName = 63
	// offsetLayout writes +00:00 for UTC, since a window refuses Z in most places.
	offsetLayout = "2006-01-02T15:04:05-07:00"
)

// window is a MaintenanceWindow with its fields in the order in which people read them, and no status.
type window struct {
	APIVersion string `yaml:"apiVersion"`
	Kind       string `yaml:"kind"`
	Metadata   struct {
		Name quoted `yaml:"name"`
	} `yaml:"metadata"`
	Spec struct {
		TimeZone string  `yaml:"timeZone"`
		Deny     []entry `yaml:"deny"`
	} `yaml:"spec"`
}

type entry struct {
	Name  quoted `yaml:"name,omitempty"`
	Start quoted `yaml:"start"`
	End   quoted `yaml:"end"`
}

// quoted is text that no tool may take for a date, a number or a boolean.
type quoted string

func (q quoted) MarshalYAML() (any, error) {
	return &yaml.Node{Kind: yaml.ScalarNode, Style: yaml.DoubleQuotedStyle, Value: string(q)}, nil
}

// WriteWindow writes a MaintenanceWindow that denies the freezes, which are in order of start.
func WriteWindow(out io.Writer, name string, freezes []Freeze, options Options) error {
	from := options.From.In(options.Zone).Format(time.DateOnly)
	to := options.To.In(options.Zone).Format(time.DateOnly)
	switch {
	case len(freezes) == 0:
		return fmt.Errorf("it has no event from %s to %s, and a window needs an entry: choose other dates with --from and --for", from, to)
	case len(freezes) > schedule.MaxDeny:
		return fmt.Errorf("it has %d freezes from %s to %s, and a window takes %d: %s", len(freezes), from, to, schedule.MaxDeny, cureForTooMany(freezes, options))
	}

	w := window{APIVersion: v1alpha1.GroupVersion.String(), Kind: "MaintenanceWindow"}
	w.Metadata.Name = quoted(name)
	w.Spec.TimeZone = options.Zone.String()
	for _, freeze := range freezes {
		w.Spec.Deny = append(w.Spec.Deny, newEntry(freeze, options.Zone))
	}
	if _, err := fmt.Fprintf(out, "# A calendar's events from %s. Import it again before %s.\n", from, to); err != nil {
		return err
	}
	encoder := yaml.NewEncoder(out)
	encoder.SetIndent(2)
	encoder.CompactSeqIndent()
	return encoder.Encode(w)
}

func newEntry(freeze Freeze, zone *time.Location) entry {
	start := freeze.Start.In(zone).Format(offsetLayout)
	end := freeze.End.In(zone).Format(offsetLayout)
	if freeze.AllDay {
		start = freeze.Start.In(zone).Format(time.DateOnly)
		// A window includes the date of its end, and iCalendar does not.
		end = freeze.End.Add(-time.Second).In(zone).Format(time.DateOnly)
	}
	return entry{Name: quoted(entryName(freeze.Name)), Start: quoted(start), End: quoted(end)}
}

// entryName puts a title on one line, and shortens it to what an entry takes.
func entryName(title string) string {
	words := strings.FieldsFunc(title, func(r rune) bool { return unicode.IsSpace(r) || unicode.IsControl(r) })
	name := []rune(norm.NFC.String(strings.Join(words, " ")))
	if len(name) > maxEntryName {
		return string(name[:maxEntryName-1]) + "…"
	}
	return string(name)
}

func cureForTooMany(freezes []Freeze, options Options) string {
	var cures []string
	if days := freezes[schedule.MaxDeny].Start.Sub(options.From) / day; days > 0 {
		cures = append(cures, fmt.Sprintf("import less at a time, with --for %dd", days))
	}
	counts := map[string]int{}
	for _, freeze := range freezes {
		counts[freeze.Name]++
	}
	commonest := slices.MaxFunc(slices.Sorted(maps.Keys(counts)), func(a, b string) int { return cmp.Compare(counts[a], counts[b]) })
	if counts[commonest] > 1 {
		cures = append(cures, fmt.Sprintf("move %q, which has %d of them, to a deny entry with a schedule", entryName(commonest), counts[commonest]))
	}
	return strings.Join(append(cures, "split the calendar"), "; or ")
}
