package validation_test

import (
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
)

// selectorRows has a bad key in every selector of every kind. It also has keys on either side of each limit, which
// the API server must refuse exactly if the controller cannot read them.
func selectorRows() (rows []row) {
	const refusal = "a key that no label can have"
	forms := map[string]string{
		"matchLabels":      "{matchLabels: {app: web, %q: x}}",
		"matchExpressions": "{matchExpressions: [{key: app, operator: Exists}, {key: %q, operator: Exists}]}",
	}
	places := map[string]string{
		"nodeSelector":          policy("nodeSelector: %s"),
		"ignorePods":            rotating("empty: {after: 1m, ignorePods: %s}"),
		"handOver.pods":         rotating("drain: {handOver: {enabled: true, pods: %s}}"),
		"podSelector":           cleanup("windows: [always], podSelector: %s"),
		"a cluster podSelector": fleetwide("podSelector: %s"),
		"namespaceSelector":     fleetwide("namespaceSelector: %s"),
	}
	keys := []string{
		"A_b.c-9", "node.example.com/pool", "pool=gpu", "-a", "a.", "a/b/c", "/a", "a/", "Example.com/a", "a..b/c", "pool\n", "pöol",
		strings.Repeat("a", 63), strings.Repeat("a", 64), strings.Repeat("a", 253) + "/b", strings.Repeat("a", 254) + "/b",
	}
	for formName, form := range forms {
		for placeName, place := range places {
			text := fmt.Sprintf(place, fmt.Sprintf(form, "a b"))
			rows = append(rows, row{"a space in the " + formName + " of " + placeName, text, apiServerSince130, refusal})
		}
		for _, key := range keys {
			r := row{name: fmt.Sprintf("the key %.20q of %d bytes in %s", key, len(key), formName), text: policy("nodeSelector: " + fmt.Sprintf(form, key))}
			if len(validation.IsQualifiedName(key)) > 0 {
				r.stage = apiServerSince130
				r.says = refusal
			}
			rows = append(rows, r)
		}
	}
	return rows
}
