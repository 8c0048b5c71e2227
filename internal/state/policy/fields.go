// Package policy compiles Ebbtide's objects into values that the planner can use, with the defaults
// filled in. An object that cannot be read compiles to one with Problems, and holds work back.
package policy

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
	"github.com/ebbtide-dev/ebbtide/budgets"
	"github.com/ebbtide-dev/ebbtide/schedule"
)

// Problem is something wrong with one field.
type Problem struct {
	Field, Message string
}

// Problems is all that is wrong with one object.
type Problems []Problem

func (ps Problems) String() string {
	parts := make([]string, len(ps))
	for i, p := range ps {
		parts[i] = p.Field + ": " + p.Message
	}
	return strings.Join(parts, "; ")
}

// fieldReader parses fields and collects their problems, so that all are reported at once.
type fieldReader struct{ problems Problems }

func (r *fieldReader) check(field string, err error) {
	if err != nil {
		r.problems = append(r.problems, Problem{Field: "spec." + field, Message: err.Error()})
	}
}

// hasProblem reports whether the field, or one inside it, has a problem.
func (r *fieldReader) hasProblem(field string) bool {
	return slices.ContainsFunc(r.problems, func(p Problem) bool { return strings.HasPrefix(p.Field+".", "spec."+field+".") })
}

func (r *fieldReader) require(ok bool, field, message string) {
	if !ok {
		r.check(field, errors.New(message))
	}
}

func (r *fieldReader) duration(field string, text v1alpha1.Duration, fallback time.Duration) time.Duration {
	if text == "" {
		return fallback
	}
	d, err := schedule.ParseDuration(string(text))
	r.check(field, err)
	return d
}

// positiveDuration is duration for a field in which zero makes no sense, such as a timeout or expireAfter.
func (r *fieldReader) positiveDuration(field string, text v1alpha1.Duration, fallback time.Duration) time.Duration {
	d := r.duration(field, text, fallback)
	if !r.hasProblem(field) {
		r.require(d > 0, field, "must be longer than zero")
	}
	return d
}

func (r *fieldReader) time(field string, text v1alpha1.Time) time.Time {
	if text == "" {
		return time.Time{}
	}
	t, err := schedule.ParseTime(string(text))
	r.check(field, err)
	if err == nil {
		r.require(t.Year() >= 1970, field, "is before 1970, as when a program writes a time that was never set")
	}
	return t
}

func (r *fieldReader) limit(field string, value *intstr.IntOrString) budgets.Limit {
	if value == nil {
		return budgets.Limit{}
	}
	limit, err := budgets.ParseLimit(value.String())
	r.check(field, err)
	return limit
}

// selector reads a label selector. A nil one matches everything.
//
// An invalid policy holds back what it selects, so a selector with a bad part keeps its good parts: the
// policy then holds all that it may have meant. If no part is good, that is everything.
func (r *fieldReader) selector(field string, spec *v1alpha1.Selector) labels.Selector {
	selector := labels.NewSelector()
	if spec == nil {
		return selector
	}
	add := func(field string, part metav1.LabelSelector) {
		parsed, err := metav1.LabelSelectorAsSelector(&part)
		if err != nil {
			r.check(field, err)
			return
		}
		requirements, _ := parsed.Requirements()
		selector = selector.Add(requirements...)
	}
	for _, key := range slices.Sorted(maps.Keys(spec.MatchLabels)) {
		label := map[string]string{key: string(spec.MatchLabels[key])}
		add(field+".matchLabels", metav1.LabelSelector{MatchLabels: label})
	}
	for i, expression := range spec.MatchExpressions {
		requirement := metav1.LabelSelectorRequirement{Key: expression.Key, Operator: expression.Operator, Values: toStrings(expression.Values)}
		path := fmt.Sprintf("%s.matchExpressions[%d]", field, i)
		add(path, metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{requirement}})
	}
	return selector
}

// exemptingSelector reads a selector of what loses a protection. With a bad part, or none, it matches nothing.
// The effect is what an empty one would do.
func (r *fieldReader) exemptingSelector(field string, spec *v1alpha1.Selector, effect string) labels.Selector {
	selector := r.selector(field, spec)
	r.require(!isEmptySelector(spec), field, "must not be empty, which would "+effect)
	if r.hasProblem(field) {
		return labels.Nothing()
	}
	return selector
}

func isEmptySelector(s *v1alpha1.Selector) bool {
	return s == nil || len(s.MatchLabels)+len(s.MatchExpressions) == 0
}

func toStrings[T ~string](values []T) []string {
	out := make([]string, len(values))
	for i, v := range values {
		out[i] = string(v)
	}
	return out
}
