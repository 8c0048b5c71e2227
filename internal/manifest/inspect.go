package manifest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

var yamlLine = regexp.MustCompile(`^yaml: (?:line (\d+): )?`)

// slips are common causes of a syntax error, which the parser's message doesn't name.
var slips = []struct{ sign, advice string }{
	{"```", "remove the Markdown fence"},
	{"{{", "if this is a template, render it first"},
	{"\n\t", "indent with spaces, not tabs"},
	{"\u00a0", "replace the no-break spaces with plain ones"},
	{": *", "quote a value that begins with *"},
	{": @", "quote a value that begins with @"},
	{" // ", "a comment begins with #"},
}

// parseTree returns nil for an empty document.
func parseTree(text []byte) (*yaml.Node, error) {
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	var document, rest yaml.Node
	if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	switch err := decoder.Decode(&rest); {
	case err == nil:
		return nil, fmt.Errorf("yaml: line %d: put --- on a line of its own", rest.Line)
	case !errors.Is(err, io.EOF):
		return nil, err
	}
	return document.Content[0], nil
}

// inspectYAML refuses what the conversion to JSON would drop in silence, or choke on.
func (c *chunk) inspectYAML() error {
	if c.more && !mayHaveAnchor(c.text) {
		return nil // the splitter has seen that it holds only items
	}
	root, err := parseTree(c.text)
	if err != nil {
		return c.yamlError(err)
	}
	if root == nil {
		return nil
	}
	if expandedSize(root, map[*yaml.Node]int{}) > 2*MaxObjectSize {
		return &Error{File: c.file, Line: c.firstLine, Err: fmt.Errorf("with its aliases expanded, %w", errObjectSize)}
	}
	if keys := repeatedKeys(root); len(keys) > 0 {
		return &Error{File: c.file, Line: c.line + keys[0].Line - 1, Field: keys[0].Value, Err: errors.New("duplicate field: is a --- missing between two objects?")}
	}
	return nil
}

// mayHaveAnchor passes over the ampersands of shell commands and URLs.
func mayHaveAnchor(text []byte) bool {
	for {
		before, after, found := bytes.Cut(text, []byte("&"))
		if !found || len(after) == 0 {
			return false
		}
		if (len(before) == 0 || !isWordByte(before[len(before)-1]) && before[len(before)-1] != '>') && (isWordByte(after[0]) || after[0] == '-') {
			return true
		}
		text = after
	}
}

func isWordByte(b byte) bool {
	return b == '_' || b >= '0' && b <= '9' || b|0x20 >= 'a' && b|0x20 <= 'z'
}

// expandedSize counts bytes. The parser's own guard counts nodes, and so misses a long string used often.
func expandedSize(node *yaml.Node, anchors map[*yaml.Node]int) int {
	const huge = 4 * MaxObjectSize
	if node.Alias != nil {
		if size, ok := anchors[node.Alias]; ok {
			return size
		}
		return huge // it contains itself
	}
	size := 1 + len(node.Value)
	for _, child := range node.Content {
		size = min(size+expandedSize(child, anchors), huge)
	}
	if node.Anchor != "" {
		anchors[node] = size
	}
	return size
}

func repeatedKeys(node *yaml.Node) []*yaml.Node {
	if node.Kind != yaml.MappingNode {
		return nil
	}
	var repeats []*yaml.Node
	seen := map[string]bool{}
	for i := 0; i < len(node.Content); i += 2 {
		key := node.Content[i]
		if seen[key.Value] && key.Kind == yaml.ScalarNode && key.Value != "<<" {
			repeats = append(repeats, key)
		}
		seen[key.Value] = true
	}
	return repeats
}

// duplicates finds the keys of which the conversion from YAML kept only the last.
func (d Document) duplicates(node *yaml.Node, path string) []error {
	var faults []error
	for _, key := range repeatedKeys(node) {
		field := strings.TrimPrefix(path+"."+key.Value, ".")
		faults = append(faults, &Error{File: d.File, Line: d.chunk.line + key.Line - 1, Field: field, Err: errDuplicate})
	}
	for i, child := range node.Content {
		if node.Kind == yaml.SequenceNode {
			faults = append(faults, d.duplicates(child, fmt.Sprintf("%s[%d]", path, i))...)
		} else if i%2 == 1 {
			faults = append(faults, d.duplicates(child, path+"."+node.Content[i-1].Value)...)
		}
	}
	return faults
}

// yamlError turns a parser's line, which counts from the chunk, into the file's.
func (c *chunk) yamlError(err error) error {
	fault := &Error{File: c.file, Line: max(c.line, c.firstLine)}
	message := err.Error()
	if match := yamlLine.FindStringSubmatch(message); match != nil {
		message = message[len(match[0]):]
		if line, err := strconv.Atoi(match[1]); err == nil {
			fault.Line = c.line + line - 1
		}
	}
	for _, slip := range slips {
		if bytes.Contains(c.text, []byte(slip.sign)) {
			message += " (" + slip.advice + ")"
			break
		}
	}
	fault.Err = errors.New("invalid YAML: " + message)
	return fault
}
