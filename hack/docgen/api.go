package main

import (
	"fmt"
	"io/fs"
	"maps"
	"reflect"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/yaml"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
	"github.com/ebbtide-dev/ebbtide/config/crd"
)

type schema = apiextensionsv1.JSONSchemaProps

const apiIntroduction = "All kinds are in the category `ebbtide`, so `kubectl get ebbtide -A` lists them. " +
	"A *duration* is a Go duration that may also use `d` and `w`, such as `90s` or `1d12h`. " +
	"A *selector* has `matchLabels` and `matchExpressions`, as elsewhere in Kubernetes. " +
	"Every status also has `observedGeneration` and `conditions`."

func apiPage() (*markdown, error) {
	// The pattern leaves out the Ledger, which is in a group of its own and is not public.
	files, err := fs.Glob(crd.Files, v1alpha1.GroupVersion.Group+"_*.yaml")
	if err != nil {
		return nil, err
	}
	var kinds []string
	byKind := map[string]apiextensionsv1.CustomResourceDefinitionSpec{}
	for _, file := range files {
		var definition apiextensionsv1.CustomResourceDefinition
		text, err := crd.Files.ReadFile(file)
		if err == nil {
			err = yaml.Unmarshal(text, &definition)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", file, err)
		}
		kinds, byKind[definition.Spec.Names.Kind] = append(kinds, definition.Spec.Names.Kind), definition.Spec
	}
	page := &markdown{}
	page.block("# API: " + code(v1alpha1.GroupVersion.String()))
	page.block(apiIntroduction)
	var index [][]string
	for _, kind := range kinds {
		index = append(index, []string{"[" + kind + "](#" + strings.ToLower(kind) + ")", string(byKind[kind].Scope), code(byKind[kind].Names.ShortNames...)})
	}
	page.table([]string{"Kind", "Scope", "Short name"}, index)
	for _, kind := range kinds {
		root := byKind[kind].Versions[0].Schema.OpenAPIV3Schema
		page.block("## " + kind)
		page.block(root.Description)
		for _, part := range []string{"spec", "status"} {
			table := &fieldTable{}
			table.add("", root.Properties[part])
			page.table([]string{"Field of " + code(part), "Type", "Meaning"}, table.rows)
		}
	}
	return page, nil
}

// fieldTable has a row for each field, but sets out a type that occurs twice only once.
type fieldTable struct {
	rows    [][]string
	objects []object
}

type object struct {
	path       string
	properties map[string]schema
}

func (t *fieldTable) add(prefix string, parent schema) {
	for _, name := range slices.Sorted(maps.Keys(parent.Properties)) {
		if prefix == "" && (name == "conditions" || name == "observedGeneration") {
			continue
		}
		field, path := parent.Properties[name], prefix+name
		kind, element := typeName(field), field
		if slices.Contains(parent.Required, name) {
			kind += ", required"
		}
		if field.Items != nil {
			path, element = path+"[]", *field.Items.Schema
		}
		twin := slices.IndexFunc(t.objects, func(o object) bool { return reflect.DeepEqual(o.properties, element.Properties) })
		if twin >= 0 {
			field.Description += " Its fields are those of " + code(t.objects[twin].path) + "."
		}
		t.rows = append(t.rows, []string{code(path), kind, field.Description})
		if twin < 0 && typeName(element) == "object" && len(element.Properties) > 0 {
			t.objects = append(t.objects, object{path, element.Properties})
			t.add(path+".", element)
		}
	}
}

func typeName(field schema) string {
	_, selects := field.Properties["matchLabels"]
	switch {
	case field.Items != nil:
		return "list of " + typeName(*field.Items.Schema)
	case len(field.Enum) > 0:
		var values []string
		for _, value := range field.Enum {
			values = append(values, strings.Trim(string(value.Raw), `"`))
		}
		return code(values...)
	case selects:
		return "selector"
	case field.Format == "date-time":
		return "time"
	case slices.ContainsFunc(field.XValidations, func(rule apiextensionsv1.ValidationRule) bool {
		return strings.Contains(rule.Message, "duration with a unit")
	}):
		return "duration"
	case field.XIntOrString && strings.Contains(field.Description, "percentage"):
		return "count or percentage"
	case field.XIntOrString:
		return "number"
	}
	return field.Type
}
