package compat

import (
	"encoding/json"
	"io/fs"
	"os"
	"slices"
	"strings"
	"testing"
	"unicode"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/yaml"

	"github.com/ebbtide-dev/ebbtide/config/crd"
)

// jsonSchema is not a struct, so that a keyword that nobody thought of still becomes a fact.
type jsonSchema map[string]json.RawMessage

func decoded[T any](t *testing.T, text []byte) (value T) {
	t.Helper()
	must(t, yaml.Unmarshal(text, &value))
	return value
}

type schemaWalk struct {
	*testing.T
	surface
	definitions map[string]jsonSchema
}

func (w schemaWalk) walk(path string, schema jsonSchema) {
	w.add(path)
	for keyword, raw := range schema {
		text := strings.Join(strings.Fields(string(raw)), " ")
		switch {
		case slices.Contains([]string{"description", "title", "$schema", "definitions"}, keyword):
		case keyword == "properties":
			for name, child := range decoded[map[string]jsonSchema](w.T, raw) {
				w.walk(path+"."+name, child)
			}
		case keyword == "items":
			w.walk(path+"[]", decoded[jsonSchema](w.T, raw))
		case keyword == "additionalProperties" && text[0] == '{':
			w.walk(path+".*", decoded[jsonSchema](w.T, raw))
		case keyword == "required":
			for _, name := range decoded[[]string](w.T, raw) {
				w.add(path, "required "+name)
			}
		case keyword == "enum":
			w.add(path, "enum "+strings.Join(slices.Sorted(slices.Values(decoded[[]string](w.T, raw))), " "))
		case keyword == "x-kubernetes-validations":
			for _, v := range decoded[apiextensionsv1.ValidationRules](w.T, raw) {
				w.add(path, "rule "+strings.Join(strings.Fields(v.Rule), " "))
			}
		case keyword == "$ref":
			w.follow(path, strings.TrimPrefix(decoded[string](w.T, raw), "#/definitions/"))
		case text[0] == '"':
			w.add(path, strings.TrimSpace(keyword+" "+decoded[string](w.T, raw)))
		default:
			w.add(path, keyword+" "+text)
		}
	}
}

// follow leaves a definition that is named for a kind to the baseline of the CRDs, from which it is made.
func (w schemaWalk) follow(path, definition string) {
	if unicode.IsUpper(rune(definition[0])) {
		w.add(path, "type "+definition)
	} else {
		w.walk(path, w.definitions[definition])
	}
}

type definition = apiextensionsv1.CustomResourceDefinition

func definitions(t *testing.T) (all []definition) {
	files, err := fs.Glob(crd.Files, "*.yaml")
	must(t, err)
	for _, file := range files {
		text, err := crd.Files.ReadFile(file)
		must(t, err)
		all = append(all, decoded[definition](t, text))
	}
	return all
}

func crdSurface(t *testing.T, all ...definition) surface {
	w := schemaWalk{T: t, surface: surface{}}
	for _, d := range all {
		kind := d.Spec.Names.Kind
		w.add(kind, "name "+d.Name, "scope "+string(d.Spec.Scope))
		for word, names := range map[string][]string{"shortName ": d.Spec.Names.ShortNames, "category ": d.Spec.Names.Categories} {
			for _, name := range names {
				w.add(kind, word+name)
			}
		}
		for _, version := range d.Spec.Versions {
			path := kind + "/" + version.Name
			if version.Served {
				w.add(path, "served")
			}
			if version.Subresources != nil && version.Subresources.Status != nil {
				w.add(path, "subresource status")
			}
			for _, field := range version.SelectableFields {
				w.add(path, "selectable "+field.JSONPath)
			}
			text, err := json.Marshal(version.Schema.OpenAPIV3Schema)
			must(t, err)
			w.walk(path, decoded[jsonSchema](t, text))
		}
	}
	return w.surface
}

func currentCRDs(t *testing.T) surface { return crdSurface(t, definitions(t)...) }

func chartSurface(t *testing.T, text []byte) surface {
	root := decoded[jsonSchema](t, text)
	w := schemaWalk{t, surface{}, decoded[map[string]jsonSchema](t, root["definitions"])}
	w.walk("values", root)
	// Outside lists and maps the chart's own defaults supply what is required.
	for path, facts := range w.surface {
		if !strings.ContainsAny(path, "[*") {
			w.surface[path] = slices.DeleteFunc(facts, func(fact string) bool { return strings.HasPrefix(fact, "required ") })
		}
	}
	return w.surface
}

func currentChart(t *testing.T) surface {
	text, err := os.ReadFile("../../charts/ebbtide/values.schema.json")
	must(t, err)
	return chartSurface(t, text)
}

const sampleCRD = `
metadata: {name: tides.example.com}
spec:
  group: example.com
  scope: Cluster
  names: {kind: Tide, shortNames: [td]}
  versions:
  - name: v1
    served: true
    subresources: {status: {}}
    schema:
      openAPIV3Schema:
        type: object
        required: [name]
        properties:
          name: {type: string, maxLength: 9, description: A name.}
          phase: {type: string, enum: [High, Low]}
          gauge: {type: object, required: [id], properties: {id: {type: string}, site: {type: string}}}
          heights: {type: array, items: {type: integer, minimum: 1}}
          note: {type: string, x-kubernetes-validations: [{rule: self != 'x', message: not x}]}
`

func TestWhichChangesToACRDBreakUsers(t *testing.T) {
	checkEdits(t, sampleCRD, func(text string) surface { return crdSurface(t, decoded[definition](t, []byte(text))) }, []edit{
		{"phase:", "stage:", "Tide/v1.phase is gone"},
		{"name: v1", "name: v2", "Tide/v1 is gone"},
		{"served: true", "served: false", "lost served"},
		{"{status: {}}", "{}", "lost subresource status"},
		{"Cluster", "Namespaced", "lost scope Cluster"},
		{"[td]", "[ti]", "lost shortName td"},
		{"[High, Low]", "[High, Slack]", "gained enum"},
		{"maxLength: 9", "enum: [a]", "gained enum"},
		{"type: integer", "type: string", "heights[] has lost type integer"},
		{"[name]", "[name, phase]", "gained required phase"},
		{"maxLength: 9", "maxLength: 8", "gained maxLength 8"},
		{"minimum: 1", "minimum: 2", "gained minimum 2"},
		{"minimum: 1", "minimum: 1, exclusiveMinimum: true", "gained exclusiveMinimum"},
		{"type: array", "type: array, maxItems: 99", "gained maxItems 99"},
		{"type: array", "type: array, x-kubernetes-list-type: set", "gained x-kubernetes-list-type set"},
		{"maxLength: 9", "pattern: a+", "gained pattern a+"},
		{"maxLength: 9", "default: a", "gained default a"},
		{"self != 'x'", "self != 'y'", "gained rule self != 'y'"},
		{"maxLength: 9", "x-kubernetes-validations: [{rule: self != 'x'}]", "Tide/v1.name has gained rule"},
		{"maxLength: 9", "x-kubernetes-validations: [{rule: 'false" + unlessUnchanged + "'}]", "Tide/v1.name has gained rule"},
		{"required: [name]", "required: [name]\n        x-kubernetes-validations: [{rule: '!has(self.note) || has(self.phase)'}]", "Tide/v1 has gained rule"},
		{"required: [name]", "required: [name]\n        x-kubernetes-validations: [{rule: '!has(self.more) || true ? false : true'}]", "Tide/v1 has gained rule"},
		{"required: [name]", "required: [name]\n        x-kubernetes-validations: [{rule: '!has(self.gauge) || has(self.gauge.site) || false'}]", "Tide/v1 has gained rule"},
		{"self != 'x'", `"self != 'x' || true ? false : true"`, "gained rule"},
		{"self != 'x'", "self != 'x' && self != 'y'", "gained rule"},

		{"phase:", "more: {type: object, required: [a], x-kubernetes-validations: [{rule: has(self.a)}]}\n          phase:", ""},
		{"required: [name]", "required: [name]\n        x-kubernetes-validations: [{rule: '!has(self.more) || has(self.phase)'}]", ""},
		{"required: [name]", "required: [name]\n        x-kubernetes-validations: [{rule: '!has(self.gauge) || has(self.gauge.id) || false'}]", ""},
		{"self != 'x'", "self != 'x' || size(self) == 1", ""},
		{"[td]", "[td, ti]", ""},
		{"[High, Low]", "[Low, Slack, High]", ""},
		{"[name]", "[]", ""},
		{"maxLength: 9", "maxLength: 10", ""},
		{"minimum: 1", "minimum: 0", ""},
		{"{rule: self != 'x', message: not x}", "", ""},
		{"not x", "anything but x", ""},
		{"A name.", "Its name.", ""},
	})
}

func TestWhichChangesToTheChartBreakUsers(t *testing.T) {
	const sample = `
definitions: {count: {type: integer, minimum: 0}}
required: [replicas]
properties:
  replicas: {$ref: "#/definitions/count"}
  labels: {type: object}
  env: {items: {required: [name]}}
`
	checkEdits(t, sample, func(text string) surface { return chartSurface(t, []byte(text)) }, []edit{
		{"labels:", "tags:", "values.labels is gone"},
		{"minimum: 0", "minimum: 1", "values.replicas has gained minimum 1"},
		{"type: object", "type: object, additionalProperties: false", "gained additionalProperties false"},
		{"[name]", "[name, value]", "gained required value"},
		{"[replicas]", "[replicas, labels]", ""},
		{`{$ref: "#/definitions/count"}`, "{type: integer}", ""},
	})
}
