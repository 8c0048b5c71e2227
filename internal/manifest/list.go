package manifest

import (
	"cmp"
	"encoding/gob"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

var errNotAnObject = errors.New("this is not a Kubernetes object, which has apiVersion and kind")

// An assembler turns the parsed chunks of one file into documents.
type assembler struct {
	*reader
	inFolder bool

	// list is what the batches so far have said of their list. kubectl writes kind after items.
	list  Document
	spool spool
}

func (a *assembler) add(o object) error {
	if c := o.chunk; c.continued || c.more {
		return a.addBatch(o)
	}
	if string(o.JSON) == "null" || a.inFolder && !o.shaped {
		return nil
	}
	return a.emit(o)
}

func (a *assembler) addBatch(batch object) error {
	if !batch.chunk.continued {
		a.list = Document{File: batch.File, Line: batch.Line}
	}
	a.list.APIVersion, a.list.Kind = cmp.Or(batch.APIVersion, a.list.APIVersion), cmp.Or(batch.Kind, a.list.Kind)
	known := a.list.APIVersion != "" && a.list.Kind != ""
	if known && !strings.HasSuffix(a.list.Kind, "List") && !batch.isList() {
		return nil // some other kind, with a long field named items
	}
	if known {
		if err := a.spool.replay(func(d Document) error { return a.emitItem(a.list, object{Document: d}) }); err != nil {
			return err
		}
	}
	for _, item := range batch.items {
		var err error
		if known || item.Kind != "" {
			err = a.emitItem(a.list, item)
		} else {
			err = a.spool.add(item.Document)
		}
		if err != nil {
			return err
		}
	}
	if known || batch.chunk.more {
		return nil
	}
	a.spool.discard()
	if a.inFolder && a.list.APIVersion == "" {
		return nil
	}
	return a.list.fault("", errListWithoutKind)
}

var errListWithoutKind = errors.New("this list lacks its apiVersion or kind: the file may have been cut short")

func (a *assembler) emit(o object) error {
	switch {
	case o.Kind == "" && o.APIVersion == "":
		return o.fault("", errNotAnObject)
	case o.Kind == "" && o.items != nil:
		return o.fault("", errListWithoutKind)
	case o.Kind == "":
		return o.fault("kind", errors.New("is required"))
	case o.APIVersion == "":
		return o.fault("apiVersion", errors.New("is required"))
	}
	a.found = true
	if !o.isList() {
		return a.visit(o.Document)
	}
	for _, item := range o.items {
		if err := a.emitItem(o.Document, item); err != nil {
			return err
		}
	}
	return nil
}

// emitItem gives an item of a typed list, such as a PodList, the kind that the API server leaves out.
func (a *assembler) emitItem(list Document, item object) error {
	if kind := strings.TrimSuffix(list.Kind, "List"); kind != "" && item.Kind == "" && item.APIVersion == "" && item.JSON[0] == '{' {
		item.APIVersion, item.Kind = list.APIVersion, kind
		head, err := json.Marshal(metav1.TypeMeta{APIVersion: item.APIVersion, Kind: kind})
		if err != nil {
			return err
		}
		if fields := item.JSON[1:]; strings.TrimSpace(string(fields)) != "}" {
			head = slices.Concat(head[:len(head)-1], []byte(","), fields)
		}
		item.JSON = head
	}
	return a.emit(item)
}

// A spool holds items on disk until the end of their list says what they are.
type spool struct {
	file    *os.File
	encoder *gob.Encoder
}

func (s *spool) add(d Document) error {
	if s.file == nil {
		file, err := os.CreateTemp("", "ebbtide-items-")
		if err != nil {
			return fmt.Errorf("%s: setting items aside until their kind is known: %w", d.File, err)
		}
		_ = os.Remove(file.Name()) // now, so that even a kill leaves no pods on disk
		s.file, s.encoder = file, gob.NewEncoder(file)
	}
	return s.encoder.Encode(d)
}

func (s *spool) replay(visit func(Document) error) error {
	if s.file == nil {
		return nil
	}
	defer s.discard()
	if _, err := s.file.Seek(0, io.SeekStart); err != nil {
		return err
	}
	for decoder := gob.NewDecoder(s.file); ; {
		var d Document
		if err := decoder.Decode(&d); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if err := visit(d); err != nil {
			return err
		}
	}
}

func (s *spool) discard() {
	if s.file != nil {
		_ = s.file.Close()
		_ = os.Remove(s.file.Name()) // Windows removes no open file
		s.file = nil
	}
}
