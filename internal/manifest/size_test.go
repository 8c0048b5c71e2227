package manifest

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// counting says how much of its input has been asked for.
type counting struct {
	io.Reader
	bytes int
}

func (c *counting) Read(p []byte) (int, error) {
	n, err := c.Reader.Read(p)
	c.bytes += n
	return n, err
}

type endless struct {
	unit string
	at   int
}

func (e *endless) Read(p []byte) (int, error) {
	for i := range p {
		p[i], e.at = e.unit[e.at], (e.at+1)%len(e.unit)
	}
	return len(p), nil
}

func ignore(Document) error { return nil }

func TestEndlessInputIsRefusedEarly(t *testing.T) {
	for _, tc := range []struct{ head, unit, cause string }{
		{"", "\x00", "not text"},
		{"", "x", "8 MiB"},
		{"", "y\n", "8 MiB"},
		{"items:\n- a: |\n", "    y\n", "8 MiB"},
		{`{"items": [{"a": "`, "x", "8 MiB"},
		{`{"items": [`, " ", "8 MiB"},
		{podJSON, "\n", "8 MiB"},
	} {
		in := &counting{Reader: io.MultiReader(strings.NewReader(tc.head), &endless{unit: tc.unit})}
		wantError(t, Read([]string{"-"}, in, ignore), tc.cause)
		if in.bytes > MaxObjectSize+4*bufferSize {
			t.Errorf("%q then %q: read %d bytes", tc.head, tc.unit, in.bytes)
		}
	}
}

func TestOversizeFileIsRefusedUnread(t *testing.T) {
	path := filepath.Join(t.TempDir(), "dump.yaml")
	if err := errors.Join(os.WriteFile(path, []byte(pod), 0o600), os.Truncate(path, MaxFileSize+1)); err != nil {
		t.Fatal(err)
	}
	wantError(t, Read([]string{path}, nil, ignore), "dump.yaml", "4 GiB")
}

func TestOversizeStreamFailsRatherThanEnds(t *testing.T) {
	_, err := io.ReadAll(&capped{&endless{unit: "x"}, 1000})
	wantError(t, err, "4 GiB")
}

// Each item takes three lines, with its metadata on the second.
var dumpFormats = []struct {
	name, head, item, between, tail string
	streams                         bool
}{
	{"YAML List", "apiVersion: v1\nitems:\n", "- apiVersion: v1\n  metadata: {name: p%d, uid: %s}\n  kind: Pod\n", "", "kind: List\n", true},
	{"misspelt List", "apiVersion: v1\nitems:\n", "- apiVersion: v1\n  metadata: {name: p%d, uid: %s}\n  kind: Pod\n", "", "kind: list\n", true},
	{"YAML PodList", "apiVersion: v1\nitems:\n", "  - spec: {}\n    metadata: {name: p%d, uid: %s}\n\n", "", "kind: PodList\n", false},
	{"JSON List", "{\"apiVersion\": \"v1\",\n\"items\": [\n", "{\"apiVersion\": \"v1\",\n\"metadata\": {\"name\": \"p%d\", \"uid\": \"%s\"},\n\"kind\": \"Pod\"}", ",\n", "],\n\"kind\": \"List\"}\n", true},
	{"JSON PodList", "{\"kind\": \"PodList\", \"apiVersion\": \"v1\",\n\"items\": [\n", "{\n\"metadata\": {\"name\": \"p%d\", \"uid\": \"%s\"}\n}", ",\n", "]}", true},
}

func TestLongListIsReadItemByItem(t *testing.T) {
	const count = 2500
	padding := strings.Repeat("x", MaxObjectSize/2000)
	for _, format := range dumpFormats {
		t.Run(format.name, func(t *testing.T) {
			items := make([]string, count)
			for i := range items {
				items[i] = fmt.Sprintf(format.item, i, padding)
			}
			body := format.head + strings.Join(items, format.between)
			in, seen := &counting{Reader: strings.NewReader(body + format.tail)}, 0
			err := Read([]string{"-"}, in, func(d Document) error {
				if d.Kind != "Pod" || d.Name != fmt.Sprint("p", seen) || d.Line != 3+3*seen {
					return fmt.Errorf("item %d is %s on line %d", seen, d, d.Line)
				}
				if ahead := in.bytes - seen*len(items[0]); format.streams && (ahead > 12*batchSize || seen%500 == 499 && d.LineOf("metadata") != d.Line+1) {
					return fmt.Errorf("item %d: %d bytes read ahead, metadata on line %d", seen, ahead, d.LineOf("metadata"))
				}
				seen++
				return nil
			})
			if err != nil || seen != count {
				t.Fatalf("saw %d items: %v", seen, err)
			}
			_, err = read(format.head + strings.Join(items[:200], format.between))
			wantError(t, err, "cut short")
		})
	}
}
