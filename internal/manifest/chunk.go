package manifest

import (
	"encoding/json"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync"

	"go.yaml.in/yaml/v3"
	kjson "sigs.k8s.io/json"
	kyaml "sigs.k8s.io/yaml"
)

// maxListDepth bounds how often the same text is parsed.
const maxListDepth = 4

// A chunk is text that parses by itself: a whole document, or a batch of a long list's items.
type chunk struct {
	file      string
	text      []byte
	isJSON    bool
	line      int   // where text begins
	firstLine int   // where the document's content begins
	itemLines []int // where each item begins, if the splitter could see that

	continued, more bool // whether other batches come before, and after

	treeOnce sync.Once
	root     *yaml.Node
}

// tree parses the text again for its line numbers, which few callers need.
func (c *chunk) tree() *yaml.Node {
	c.treeOnce.Do(func() { c.root, _ = parseTree(c.text) })
	return c.root
}

// An object is a parsed document or item.
type object struct {
	Document
	items []object
	// shaped says that it looks like a Kubernetes object, whether or not it has a kind.
	shaped bool
}

// isList goes by the items too, as kubectl does, so that a misspelt kind loses none of them.
func (o object) isList() bool {
	if len(o.items) > 0 && o.items[0].APIVersion != "" && o.items[0].Kind != "" {
		return true
	}
	return strings.HasSuffix(o.Kind, "List") && (o.items != nil || o.Name == "")
}

func (c *chunk) parse() (object, error) {
	d := Document{File: c.file, Line: c.firstLine, JSON: c.text, chunk: c}
	if !c.isJSON {
		if err := c.inspectYAML(); err != nil {
			return object{}, err
		}
		var err error
		if d.JSON, err = kyaml.YAMLToJSON(c.text); err != nil { // kubectl's own conversion
			return object{}, c.yamlError(err)
		}
	}
	return parseObject(d, c.itemLines)
}

func parseObject(d Document, itemLines []int) (object, error) {
	var head struct {
		APIVersion string `json:"apiVersion"`
		Kind       string `json:"kind"`
		Metadata   struct {
			Name      string `json:"name"`
			Namespace string `json:"namespace"`
		} `json:"metadata"`
		Spec  *skipped          `json:"spec"`
		Items []json.RawMessage `json:"items"`
	}
	// A field of the wrong type stays empty here, and is reported by whoever needs it.
	repeats, err := kjson.UnmarshalStrict(d.JSON, &head, kjson.DisallowDuplicateFields)
	if bad, _ := kjson.SyntaxErrorOffset(err); bad {
		return object{}, d.fault("", err)
	}
	if len(repeats) > 0 {
		return object{}, d.strictFault(repeats[0])
	}
	d.APIVersion, d.Kind, d.Name, d.Namespace = head.APIVersion, head.Kind, head.Metadata.Name, head.Metadata.Namespace
	o := object{Document: d, shaped: d.Kind != "" || d.Name != "" || d.APIVersion != "" && (head.Spec != nil || head.Items != nil)}
	if d.path != "" && !o.isList() {
		return o, nil
	}
	if strings.Count(d.path, "[") >= maxListDepth {
		return object{}, d.fault("", fmt.Errorf("lists are nested more than %d deep", maxListDepth))
	}
	for i, raw := range head.Items {
		at := fmt.Sprintf(".items[%d]", i)
		item := Document{File: d.File, JSON: raw, chunk: d.chunk, path: d.path + at}
		if len(itemLines) == len(head.Items) {
			item.Line = itemLines[i]
		} else {
			item.Line = d.LineOf(at)
		}
		parsed, err := parseObject(item, nil)
		if err != nil {
			return object{}, err
		}
		o.items = append(o.items, parsed)
	}
	return o, nil
}

// A pipeline parses a few chunks at once, and delivers them in order on the caller's goroutine.
type pipeline struct {
	deliver func(object) error
	queue   []func() (object, error)
	err     error
}

// errStopped tells a splitter to give up. The cause comes from drain.
var errStopped = errors.New("stopped")

func (p *pipeline) submit(c *chunk) error {
	result := sync.OnceValues(c.parse)
	go func() { _, _ = result() }()
	if p.queue = append(p.queue, result); len(p.queue) > min(runtime.GOMAXPROCS(0), 8) {
		p.deliverOne()
	}
	if p.err != nil {
		return errStopped
	}
	return nil
}

func (p *pipeline) deliverOne() {
	o, err := p.queue[0]()
	p.queue = p.queue[1:]
	if p.err != nil {
		return
	}
	if p.err = err; err == nil {
		p.err = p.deliver(o)
	}
}

func (p *pipeline) drain() error {
	for len(p.queue) > 0 {
		p.deliverOne()
	}
	return p.err
}
