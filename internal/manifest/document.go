// Package manifest reads Kubernetes objects from files as people save them:
// YAML or JSON, one or many, in a List or not, in UTF-8 or UTF-16.
//
// A list is read a batch of items at a time, so a dump of a whole cluster needs little memory.
package manifest

import (
	"fmt"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Document is one object, as `kubectl apply -f` would send it.
type Document struct {
	APIVersion, Kind, Namespace, Name string
	File                              string
	Line                              int
	JSON                              []byte

	chunk *chunk
	path  string // where the object is in its chunk, such as "items[3]"
}

// String names the object as Kind/name or Kind/namespace/name.
func (d Document) String() string {
	if d.Namespace != "" {
		return d.Kind + "/" + d.Namespace + "/" + d.Name
	}
	return d.Kind + "/" + d.Name
}

// Error is a fault at one place in a file.
type Error struct {
	File string
	Line int
	// Field is a path such as "spec.allow[0].schedule", if the fault is in one field.
	Field string
	Err   error
}

func (e *Error) Error() string {
	if e.Field != "" {
		return fmt.Sprintf("%s:%d: %s: %v", e.File, e.Line, e.Field, e.Err)
	}
	return fmt.Sprintf("%s:%d: %v", e.File, e.Line, e.Err)
}

func (e *Error) Unwrap() error { return e.Err }

func (d Document) fault(field string, err error) *Error {
	return &Error{File: d.File, Line: d.LineOf(field), Field: field, Err: err}
}

// LineOf returns the line of a field such as "spec.allow[0].schedule",
// or of its nearest parent that the file has.
func (d Document) LineOf(fieldPath string) int {
	if node := d.node(); node != nil {
		if _, line := descend(node, fieldPath); line > 0 {
			return d.chunk.line + line - 1
		}
	}
	return d.Line
}

// node returns the object's syntax tree, if it has one.
func (d Document) node() *yaml.Node {
	if d.chunk == nil {
		return nil
	}
	root := d.chunk.tree()
	if root != nil {
		root, _ = descend(root, d.path)
	}
	return root
}

// descend follows path as far as it leads. The line is 0 if that is nowhere.
func descend(node *yaml.Node, path string) (reached *yaml.Node, line int) {
	for path != "" {
		if node.Alias != nil {
			node = node.Alias
		}
		label, child, rest := step(node, strings.TrimPrefix(path, "."))
		if child == nil {
			break
		}
		node, line, path = child, label.Line, rest
	}
	return node, line
}

func step(node *yaml.Node, path string) (label, child *yaml.Node, rest string) {
	if node.Kind == yaml.SequenceNode {
		index, rest, _ := strings.Cut(strings.TrimPrefix(path, "["), "]")
		if i, err := strconv.Atoi(index); err == nil && i >= 0 && i < len(node.Content) {
			return node.Content[i], node.Content[i], rest
		}
		return nil, nil, ""
	}
	// A key may have dots in it, as labels do, so the longest that fits wins.
	for i := 0; i+1 < len(node.Content); i += 2 {
		key := node.Content[i].Value
		after, ok := strings.CutPrefix(path, key)
		if !ok {
			after, ok = strings.CutPrefix(path, "["+key+"]")
		}
		if ok && key != "" && (after == "" || after[0] == '.' || after[0] == '[') && (child == nil || len(after) <= len(rest)) {
			label, child, rest = node.Content[i], node.Content[i+1], after
		}
	}
	return label, child, rest
}
