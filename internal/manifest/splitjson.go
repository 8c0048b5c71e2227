package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"slices"
)

const jsonFiller = " \t\r\n,:"

// isJSON tells a stream of JSON objects from YAML, which may begin with a brace too.
// Like kubectl, it leaves to the YAML parser what goes wrong early on.
func isJSON(head []byte) bool {
	if !bytes.HasPrefix(bytes.TrimSpace(head), []byte("{")) {
		return false
	}
	decoder := json.NewDecoder(bytes.NewReader(head))
	for range 2 {
		if _, bad := errors.AsType[*json.SyntaxError](decoder.Decode(&skipped{})); bad {
			return false
		}
	}
	return true
}

// skipped takes any JSON value and keeps nothing.
type skipped struct{}

func (*skipped) UnmarshalJSON([]byte) error { return nil }

// A tape keeps what a decoder has read, from the start of the current chunk.
type tape struct {
	in     io.Reader
	text   []byte
	offset int64 // of text[0] in the stream

	// The current object or item begins at text[mark], on line.
	mark, line int
}

func (t *tape) Read(p []byte) (int, error) {
	if len(t.text)-t.mark > MaxObjectSize {
		return 0, errObjectSize
	}
	// Whole buffers, since the decoder scans a run of white space again after each read.
	n, err := io.ReadFull(t.in, p[:min(len(p), bufferSize)])
	if errors.Is(err, io.ErrUnexpectedEOF) {
		err = nil // the next read meets the end
	}
	t.text = append(t.text, p[:n]...)
	return n, err
}

// markValue moves the mark to the first value from offset on.
func (t *tape) markValue(offset int64) {
	t.moveMark(len(t.text) - len(bytes.TrimLeft(t.text[offset-t.offset:], jsonFiller)))
}

func (t *tape) moveMark(to int) {
	t.line += bytes.Count(t.text[t.mark:to], []byte("\n"))
	t.mark = to
}

// cut takes off the text before the mark.
func (t *tape) cut() []byte {
	before := t.text[:t.mark]
	t.text, t.offset, t.mark = t.text[t.mark:], t.offset+int64(t.mark), 0
	return before
}

// jsonSplitter cuts a JSON stream into objects, and a long "items" array into batches.
type jsonSplitter struct {
	*json.Decoder
	tape *tape
	file string
	emit func(*chunk) error
	next *chunk
}

func splitJSON(file string, in io.Reader, emit func(*chunk) error) error {
	t := &tape{in: in, line: 1}
	s := &jsonSplitter{Decoder: json.NewDecoder(t), tape: t, file: file, emit: emit}
	for {
		first, err := s.Token()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return s.locate(err)
		}
		t.markValue(s.InputOffset() - 1)
		if first != json.Delim('{') {
			return s.locate(errNotAnObject)
		}
		t.cut()
		s.next = &chunk{file: file, line: t.line, firstLine: t.line, isJSON: true}
		if err := s.object(); err != nil {
			return s.locate(err)
		}
	}
}

func (s *jsonSplitter) object() error {
	for s.More() {
		key, err := s.Token()
		if err != nil {
			return err
		}
		if key == "items" {
			err = s.items()
		} else {
			err = s.Decode(&skipped{})
		}
		if err != nil {
			return err
		}
	}
	if _, err := s.Token(); err != nil {
		return err
	}
	s.tape.moveMark(int(s.InputOffset() - s.tape.offset))
	s.next.text = slices.Concat(s.next.text, s.tape.cut())
	return s.emit(s.next)
}

func (s *jsonSplitter) items() error {
	token, err := s.Token()
	open, nested := token.(json.Delim)
	if !nested {
		return err
	}
	for s.More() {
		if open == '{' {
			if _, err := s.Token(); err != nil {
				return err
			}
		}
		before := s.InputOffset()
		if err := s.Decode(&skipped{}); err != nil {
			return err
		}
		if open == '[' {
			s.tape.markValue(before)
			if err := s.startItem(); err != nil {
				return err
			}
		}
	}
	_, err = s.Token()
	return err
}

func (s *jsonSplitter) startItem() error {
	if full := s.next; s.tape.mark >= batchSize && len(full.itemLines) > 0 {
		full.more = true
		full.text = slices.Concat(full.text, bytes.TrimRight(s.tape.cut(), jsonFiller), []byte("]}"))
		s.next = &chunk{file: s.file, line: s.tape.line, firstLine: full.firstLine, text: []byte(`{"items":[`), isJSON: true, continued: true}
		if err := s.emit(full); err != nil {
			return err
		}
	}
	s.next.itemLines = append(s.next.itemLines, s.tape.line)
	s.tape.moveMark(int(s.InputOffset() - s.tape.offset))
	return nil
}

// locate adds the line at which the decoder stopped.
func (s *jsonSplitter) locate(err error) error {
	t := s.tape
	t.markValue(s.InputOffset())
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		err = errors.New("the JSON ends early: the file may have been cut short")
	}
	// A decoder that hands out tokens miscounts the offset of an error, so a fresh one finds it again.
	again := json.NewDecoder(bytes.NewReader(t.text[t.mark:])).Decode(&skipped{})
	if syntax, ok := errors.AsType[*json.SyntaxError](again); ok && again.Error() == err.Error() {
		t.moveMark(t.mark + int(syntax.Offset) - 1)
	}
	return &Error{File: s.file, Line: t.line, Err: err}
}
