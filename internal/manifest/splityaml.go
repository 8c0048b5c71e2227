package manifest

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"io"
)

// yamlSplitter cuts YAML into documents, and a long block list under "items:"
// into batches, by the look of its lines alone.
type yamlSplitter struct {
	emit func(*chunk) error
	next *chunk
	// objectStart is where in next.text the current object or item begins.
	objectStart int

	inItems, hadItems bool
	itemIndent        int
}

func splitYAML(file string, in io.Reader, emit func(*chunk) error) error {
	s := &yamlSplitter{emit: emit, next: &chunk{file: file, line: 1}}
	lines := bufio.NewScanner(in)
	lines.Buffer(nil, MaxObjectSize)
	lines.Split(scanWholeLines)
	number := 1
	for ; lines.Scan() && lines.Err() == nil; number++ {
		if err := s.take(lines.Bytes(), number); err != nil {
			return err
		}
	}
	switch err := lines.Err(); {
	case errors.Is(err, bufio.ErrTooLong):
		return &Error{File: file, Line: number, Err: errObjectSize}
	case err != nil:
		return &Error{File: file, Line: number, Err: err}
	}
	return s.endDocument(number)
}

// scanWholeLines keeps the line's end, since a block scalar's value depends on it.
func scanWholeLines(data []byte, atEOF bool) (int, []byte, error) {
	advance, _, err := bufio.ScanLines(data, atEOF)
	if advance == 0 {
		return 0, nil, err
	}
	return advance, data[:advance], err
}

func (s *yamlSplitter) take(line []byte, number int) error {
	// After a comment, the rest of such a file would be passed over as part of it.
	if bytes.IndexByte(bytes.TrimRight(line, "\r\n"), '\r') >= 0 {
		return &Error{File: s.next.file, Line: number, Err: errors.New("a bare carriage return: end lines with LF or CRLF")}
	}
	if isAlone(line, "---") || isAlone(line, "...") {
		return s.endDocument(number + 1)
	}
	content := bytes.TrimLeft(line, " ")
	if s.next.firstLine == 0 && bytes.HasPrefix(line, []byte("%YAML ")) {
		line = []byte("\n")
	} else if !isAlone(content, "") {
		s.next.firstLine = cmp.Or(s.next.firstLine, number)
		if err := s.followItems(content, len(line)-len(content), number); err != nil {
			return err
		}
	}
	if s.next.text = append(s.next.text, line...); len(s.next.text)-s.objectStart > MaxObjectSize {
		start := max(s.next.line, s.next.firstLine)
		if n := len(s.next.itemLines); n > 0 {
			start = s.next.itemLines[n-1]
		}
		return &Error{File: s.next.file, Line: start, Err: errObjectSize}
	}
	return nil
}

// isAlone reports whether line is word, followed at most by space and a comment.
func isAlone(line []byte, word string) bool {
	rest, ok := bytes.CutPrefix(line, []byte(word))
	if !ok {
		return false
	}
	rest = bytes.TrimLeft(rest, " \t\r\n")
	return len(rest) == 0 || rest[0] == '#'
}

func (s *yamlSplitter) followItems(content []byte, indent, number int) error {
	if !s.inItems {
		if !s.hadItems && indent == 0 && isAlone(content, "items:") {
			s.inItems, s.hadItems, s.itemIndent = true, true, -1
		}
		return nil
	}
	if s.itemIndent < 0 {
		s.itemIndent = indent
	}
	if indent > s.itemIndent {
		return nil
	}
	if s.inItems = indent == s.itemIndent && (isAlone(content, "-") || bytes.HasPrefix(content, []byte("- "))); !s.inItems {
		return nil
	}
	if full := s.next; len(full.text) >= batchSize && len(full.itemLines) > 0 {
		full.more = true
		text := append(make([]byte, 0, batchSize+bufferSize), "items:\n"...)
		s.next = &chunk{file: full.file, line: number - 1, firstLine: full.firstLine, text: text, continued: true}
		if err := s.emit(full); err != nil {
			return err
		}
	}
	s.next.itemLines, s.objectStart = append(s.next.itemLines, number), len(s.next.text)
	return nil
}

func (s *yamlSplitter) endDocument(nextLine int) error {
	done := s.next
	*s = yamlSplitter{emit: s.emit, next: &chunk{file: done.file, line: nextLine}}
	if done.firstLine == 0 {
		return nil
	}
	return s.emit(done)
}
