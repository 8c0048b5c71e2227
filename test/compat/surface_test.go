package compat

import (
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
)

var update = flag.Bool("update", false, "write additions to the baselines")

// A surface has facts, such as "maxLength 63", about subjects, such as a field or a flag.
type surface map[string][]string

func (s surface) add(subject string, facts ...string) { s[subject] = append(s[subject], facts...) }

// String gives a line for each subject, with its facts indented below it.
func (s surface) String() string {
	var b strings.Builder
	for _, subject := range slices.Sorted(maps.Keys(s)) {
		b.WriteString(subject + "\n")
		for _, fact := range slices.Compact(slices.Sorted(slices.Values(s[subject]))) {
			b.WriteString("\t" + fact + "\n")
		}
	}
	return b.String()
}

func parseSurface(text string) surface {
	s := surface{}
	subject := ""
	for line := range strings.Lines(text) {
		fact := strings.TrimSpace(line)
		if line[0] == '\t' {
			s.add(subject, fact)
		} else {
			subject = fact
			s.add(subject)
		}
	}
	return s
}

// The first word of a fact says how it may change. Any other may neither come to a subject nor go.
var (
	// offers may come, but not go.
	offers = []string{"alias", "category", "comparable", "label", "persistent", "selectable", "served", "shortName", "shorthand", "subresource"}
	// limits may go or be loosened, but not come.
	limits = []string{
		"additionalProperties", "enum", "format", "pattern", "propertyNames", "required", "rule",
		"maxItems", "maxLength", "maxProperties", "maximum", "minItems", "minLength", "minProperties", "minimum",
	}
)

// breaks lists the changes that could break someone who relies on the old surface.
func breaks(old, now surface) (found []string) {
	for subject, before := range old {
		after, exists := now[subject]
		if !exists {
			found = append(found, subject+" is gone")
			continue
		}
		for _, fact := range before {
			word, _, _ := strings.Cut(fact, " ")
			if !slices.Contains(after, fact) && !slices.Contains(limits, word) {
				found = append(found, subject+" has lost "+fact)
			}
		}
		for _, fact := range after {
			word, _, _ := strings.Cut(fact, " ")
			oldObjectsMeetIt := bindsOnlyANewField(old, subject, fact) || passesWithARequiredField(old, subject, fact)
			if slices.Contains(offers, word) || oldObjectsMeetIt || refusesOnlyNewUnreadableSelectors(subject, fact) {
				continue
			}
			if !slices.ContainsFunc(before, func(was string) bool { return implies(was, fact) }) {
				found = append(found, subject+" has gained "+fact)
			}
		}
	}
	slices.Sort(found)
	return found
}

// guardedRule matches a CEL rule that holds wherever one field is absent. A conditional could undo that.
var guardedRule = regexp.MustCompile(`^rule !has\(self\.(\w+)\) \|\| [^?]*$`)

// bindsOnlyANewField reports whether the fact is a rule that every object of the old surface meets.
func bindsOnlyANewField(old surface, subject, fact string) bool {
	match := guardedRule.FindStringSubmatch(fact)
	if match == nil {
		return false
	}
	_, existed := old[subject+"."+match[1]]
	return !existed
}

// memberRule matches a CEL rule that holds wherever a field is absent, or has a certain member.
var memberRule = regexp.MustCompile(`^rule !has\(self\.(\w+)\) \|\| has\(self\.(\w+)\.(\w+)\) \|\| [^?]*$`)

// passesWithARequiredField reports whether the fact is such a rule, and the old surface required that member.
func passesWithARequiredField(old surface, subject, fact string) bool {
	match := memberRule.FindStringSubmatch(fact)
	return match != nil && match[1] == match[2] && slices.Contains(old[subject+"."+match[1]], "required "+match[3])
}

// unlessUnchanged ends a CEL rule that passes every value which is stored already.
const unlessUnchanged = " || dyn(oldSelf) in [dyn(self), dyn(optional.of(self))]"

// refusesOnlyNewUnreadableSelectors reports whether the fact is a rule on a selector's keys that spares stored objects.
// No manifest that worked has such a key, since no release could read it. test/validation checks that the rules
// refuse exactly the keys that the controller cannot read.
func refusesOnlyNewUnreadableSelectors(subject, fact string) bool {
	inSelector := strings.HasSuffix(subject, ".matchLabels") || strings.HasSuffix(subject, ".matchExpressions")
	return inSelector && strings.HasPrefix(fact, "rule ") && strings.HasSuffix(fact, unlessUnchanged)
}

// implies reports whether all that met the old fact meets the new one.
func implies(old, now string) bool {
	word, before, _ := strings.Cut(old, " ")
	after, same := strings.CutPrefix(now, word+" ")
	if !same {
		return old == now
	}
	oldLimit, _ := strconv.ParseFloat(before, 64)
	newLimit, _ := strconv.ParseFloat(after, 64)
	switch {
	case strings.HasPrefix(word, "max"):
		return newLimit >= oldLimit
	case strings.HasPrefix(word, "min"):
		return newLimit <= oldLimit
	case word == "rule":
		// Another way to pass can only loosen a rule, unless a conditional takes in what stands before it.
		added, isWidened := strings.CutPrefix(after, before+" || ")
		return before == after || isWidened && !strings.Contains(added, "?")
	case word == "enum":
		return !slices.ContainsFunc(strings.Fields(before), func(value string) bool { return !slices.Contains(strings.Fields(after), value) })
	}
	return before == after
}

// checkBaseline checks a surface against its baseline. An addition must be recorded, or nothing would guard it.
func checkBaseline(path string, now surface, rewrite bool) error {
	text, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	found := breaks(parseSurface(string(text)), now)
	switch {
	case len(found) > 0:
		return fmt.Errorf("these changes could break users; undo them, or edit %s by hand:\n%s", path, strings.Join(found, "\n"))
	case string(text) == now.String():
		return nil
	case rewrite:
		return os.WriteFile(path, []byte(now.String()), 0o644)
	}
	return fmt.Errorf("%s lacks what has been added; run: go test ./test/compat -update", path)
}

func TestThePublicSurfaceOnlyGrows(t *testing.T) {
	for name, current := range map[string]func(*testing.T) surface{
		"chart": currentChart, "commands": currentCommands, "crds": currentCRDs, "go": currentGo, "metrics": currentMetrics, "reasons": currentReasons,
	} {
		t.Run(name, func(t *testing.T) {
			if err := checkBaseline(filepath.Join("testdata", "baseline", name+".txt"), current(t), *update); err != nil {
				t.Error(err)
			}
		})
	}
}

func TestUpdateRecordsGrowthAndRefusesToShrink(t *testing.T) {
	path := filepath.Join(t.TempDir(), "baseline.txt")
	small := surface{"a": {"type string"}}
	large := surface{"a": {"type string"}, "b": nil}
	for i, step := range []struct {
		now             surface
		rewrite, passes bool
		baseline        surface
	}{
		{small, false, false, nil}, {small, true, true, small}, {large, false, false, small},
		{large, true, true, large}, {large, false, true, large}, {small, true, false, large},
	} {
		err := checkBaseline(path, step.now, step.rewrite)
		text, _ := os.ReadFile(path)
		if (err == nil) != step.passes || string(text) != step.baseline.String() {
			t.Errorf("step %d: got %v, and the baseline\n%s", i, err, text)
		}
	}
}

// An edit replaces text in a sample. want is part of the complaint, or empty if the edit is harmless.
type edit struct{ old, now, want string }

func checkEdits(t *testing.T, sample string, read func(string) surface, edits []edit) {
	baseline := parseSurface(read(sample).String())
	for _, e := range edits {
		if !strings.Contains(sample, e.old) {
			t.Fatalf("the sample has no %q", e.old)
		}
		expect(t, fmt.Sprintf("%q to %q", e.old, e.now), breaks(baseline, read(strings.Replace(sample, e.old, e.now, 1))), e.want)
	}
}

func expect(t *testing.T, change string, complaints []string, want string) {
	t.Helper()
	if got := strings.Join(complaints, "; "); (got == "") != (want == "") || !strings.Contains(got, want) {
		t.Errorf("%s: got %q, want %q", change, got, want)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
