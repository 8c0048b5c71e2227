package manifest

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	// MaxFileSize bounds one file, or standard input. A dump of 150,000 pods has about 1 GiB.
	MaxFileSize int64 = 4 << 30
	// MaxObjectSize bounds the text of one object. The API server takes 3 MiB.
	MaxObjectSize = 8 << 20

	// batchSize is how much of a list is parsed at once. A YAML alias can't reach into an earlier batch.
	batchSize  = 256 << 10
	bufferSize = 64 << 10
	stdinName  = "<stdin>"
)

var (
	errFileSize   = fmt.Errorf("the input is over the limit of %d GiB: split it, or dump fewer namespaces", MaxFileSize>>30)
	errObjectSize = fmt.Errorf("this object is over the limit of %d MiB, and no cluster would store it", MaxObjectSize>>20)
)

// Read calls visit for each object in paths, in order, and stops at the first error.
// A list gives its items. The path "-" is stdin.
//
// A folder gives its .yaml, .yml and .json files and those of the folders in it,
// apart from hidden ones, kustomizations, Helm charts and data that is no Kubernetes object.
func Read(paths []string, stdin io.Reader, visit func(Document) error) error {
	r := &reader{visit: visit}
	for _, path := range paths {
		var err error
		if path == "-" {
			err = r.stream(stdinName, stdin, false)
		} else {
			err = r.path(path)
		}
		if err != nil {
			return err
		}
	}
	if len(paths) > 0 && !r.found {
		return fmt.Errorf("found no Kubernetes object in %s", strings.Join(paths, ", "))
	}
	return nil
}

type reader struct {
	visit func(Document) error
	found bool // an object, or an empty list
}

func (r *reader) path(root string) error {
	info, err := os.Stat(root)
	if err != nil {
		return plainPathError(err)
	}
	if !info.IsDir() {
		return r.file(root, info, false)
	}
	entries, err := os.ReadDir(root)
	if err != nil {
		return plainPathError(err)
	}
	if slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return e.Name() == "Chart.yaml" }) {
		return nil // templates are not YAML until Helm has rendered them
	}
	for _, entry := range entries {
		if err := r.entry(filepath.Join(root, entry.Name()), entry); err != nil {
			return err
		}
	}
	return nil
}

func (r *reader) entry(path string, entry fs.DirEntry) error {
	name := strings.ToLower(entry.Name())
	switch extension := filepath.Ext(name); {
	case name[0] == '.':
		return nil
	case entry.IsDir():
		return r.path(path)
	case !slices.Contains([]string{".yaml", ".yml", ".json"}, extension), name == "kustomization"+extension:
		return nil
	}
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() {
		return plainPathError(err)
	}
	return r.file(path, info, true)
}

func (r *reader) file(path string, info fs.FileInfo, inFolder bool) error {
	if info.Size() > MaxFileSize {
		return fmt.Errorf("%s: %w", path, errFileSize)
	}
	f, err := os.Open(path)
	if err != nil {
		return plainPathError(err)
	}
	defer func() { _ = f.Close() }()
	return r.stream(path, f, inFolder)
}

func plainPathError(err error) error {
	if e, ok := errors.AsType[*fs.PathError](err); ok {
		return fmt.Errorf("%s: %w", e.Path, e.Err)
	}
	return err
}

func (r *reader) stream(name string, in io.Reader, inFolder bool) error {
	text := bufio.NewReaderSize(transform.NewReader(&capped{in, MaxFileSize}, unicode.BOMOverride(transform.Nop)), bufferSize)
	head, _ := text.Peek(bufferSize) // an error comes again with the next read
	if bytes.IndexByte(head, 0) >= 0 {
		return &Error{File: name, Line: 1, Err: errors.New("this is not text: save it as UTF-8, or as UTF-16 with a byte order mark")}
	}
	split := splitYAML
	if isJSON(head) {
		split = splitJSON
	}
	a := &assembler{reader: r, inFolder: inFolder}
	defer a.spool.discard()
	p := &pipeline{deliver: a.add}
	splitErr := split(name, text, p.submit)
	return cmp.Or(p.drain(), splitErr)
}

// capped fails, where io.LimitedReader would make the input seem to end.
type capped struct {
	in   io.Reader
	left int64
}

func (c *capped) Read(p []byte) (int, error) {
	n, err := c.in.Read(p)
	if c.left -= int64(n); c.left < 0 {
		return 0, errFileSize
	}
	return n, err
}
