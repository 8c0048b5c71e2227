package v1alpha1

import (
	"encoding/json"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Durations and times are strings here and are parsed for each object, so that one bad value
// cannot fail the decoding of a whole list. Durations are int-or-string, so that a bare number reaches
// the CEL rule, whose message says to add a unit.

// Duration is a Go duration that may also use d (24h) and w, up to 100 years: 90s, 1d12h, 30d.
// +kubebuilder:validation:XIntOrString
// +kubebuilder:validation:Type=""
// +kubebuilder:validation:MaxLength=40
// +kubebuilder:validation:XValidation:rule="type(self) == string && self.matches('^([0-9.]+([nuµm]?s|[mhdw]))+$')",message="must be a duration with a unit (s, m, h, d or w), such as 90s, 1d12h or 30d"
// +kubebuilder:validation:XValidation:rule="type(self) != string || !self.matches('^[0-9]{5,}(w|[0-9]d)')",message="must be at most 100 years"
type Duration string

// Lifetime is a Duration, or Never.
// +kubebuilder:validation:XIntOrString
// +kubebuilder:validation:Type=""
// +kubebuilder:validation:MaxLength=40
// +kubebuilder:validation:XValidation:rule="type(self) == string && self.matches('^(Never|([0-9.]+([nuµm]?s|[mhdw]))+)$')",message="must be Never, or a duration with a unit (s, m, h, d or w), such as 12h or 30d"
// +kubebuilder:validation:XValidation:rule="type(self) != string || !self.matches('^[0-9]{5,}(w|[0-9]d)')",message="must be at most 100 years; write Never for no limit"
type Lifetime string

// Never is the Lifetime that does not end.
const Never Lifetime = "Never"

// The API server estimates the cost of each CEL rule, and refuses a CRD whose rules cost too much. Inside
// a list, a regular expression on an int-or-string does, and on Kubernetes 1.29 so does == on its type.
// So the next three types check their form with a pattern, and their type with the operator in.

// WindowDuration is a Duration in a window's entry.
// +kubebuilder:validation:XIntOrString
// +kubebuilder:validation:Type=""
// +kubebuilder:validation:MaxLength=40
// +kubebuilder:validation:Pattern=`^([0-9.]+([nuµm]?s|[mhdw]))*[0-9]*$`
// +kubebuilder:validation:XValidation:rule="type(self) in [string] && (self.endsWith('s') || self.endsWith('m') || self.endsWith('h') || self.endsWith('d') || self.endsWith('w'))",message="must be a duration with a unit (s, m, h, d or w), such as 90m, 8h or 2d"
// +kubebuilder:validation:XValidation:rule="!(self in ['0s', '0m', '0h', '0d', '0w'])",message="must be longer than zero"
// +kubebuilder:validation:XValidation:rule="type(self) in [int] || size(self) <= 6 || !(self.endsWith('d') || self.endsWith('w'))",message="must be at most 100 years, with the largest unit first"
type WindowDuration string

// GateDuration is a Duration in a gate.
// +kubebuilder:validation:XIntOrString
// +kubebuilder:validation:Type=""
// +kubebuilder:validation:MaxLength=40
// +kubebuilder:validation:Pattern=`^([0-9.]+([nuµm]?s|[mhdw]))*[0-9]*$`
// +kubebuilder:validation:XValidation:rule="type(self) in [string] && (self.endsWith('s') || self.endsWith('m') || self.endsWith('h') || self.endsWith('d') || self.endsWith('w'))",message="must be a duration with a unit (s, m, h, d or w), such as 0s or 5m"
type GateDuration string

// SignalDuration is a Duration in an entry of dueWhen.
// +kubebuilder:validation:XIntOrString
// +kubebuilder:validation:Type=""
// +kubebuilder:validation:MaxLength=40
// +kubebuilder:validation:Pattern=`^([0-9.]+([nuµm]?s|[mhdw]))*[0-9]*$`
// +kubebuilder:validation:XValidation:rule="type(self) in [string] && (self.endsWith('s') || self.endsWith('m') || self.endsWith('h') || self.endsWith('d') || self.endsWith('w'))",message="must be a duration with a unit (s, m, h, d or w), such as 12h or 2d"
type SignalDuration string

// Time is an RFC 3339 time, such as 2027-01-05T18:00:00Z.
// +kubebuilder:validation:MaxLength=40
// +kubebuilder:validation:XValidation:rule="self.matches('^[0-9]{4}-(0[1-9]|1[0-2])-(0[1-9]|[12][0-9]|3[01])T([01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9]([.][0-9]+)?(Z|[+-][0-9]{2}:[0-9]{2})$')",message="must be an RFC 3339 time with a zone, such as 2027-01-05T18:00:00Z"
type Time string

// UnmarshalJSON keeps a bare number as text, for the parser to refuse with advice.
func (d *Duration) UnmarshalJSON(b []byte) error { return unmarshalText(b, (*string)(d)) }

// UnmarshalJSON keeps a bare number as text, for the parser to refuse with advice.
func (d *Lifetime) UnmarshalJSON(b []byte) error { return unmarshalText(b, (*string)(d)) }

// UnmarshalJSON keeps a bare number as text, for the parser to refuse with advice.
func (d *WindowDuration) UnmarshalJSON(b []byte) error { return unmarshalText(b, (*string)(d)) }

// UnmarshalJSON keeps a bare number as text, for the parser to refuse with advice.
func (d *GateDuration) UnmarshalJSON(b []byte) error { return unmarshalText(b, (*string)(d)) }

// UnmarshalJSON keeps a bare number as text, for the parser to refuse with advice.
func (d *SignalDuration) UnmarshalJSON(b []byte) error { return unmarshalText(b, (*string)(d)) }

// unmarshalText reads a JSON string, or takes a JSON number as it is written.
func unmarshalText(data []byte, into *string) error {
	isNumber := len(data) > 0 && strings.ContainsRune("-0123456789", rune(data[0]))
	if isNumber {
		*into = string(data)
		return nil
	}
	return json.Unmarshal(data, into)
}

// ObjectName is the name of a Kubernetes object.
// +kubebuilder:validation:MinLength=1
// +kubebuilder:validation:MaxLength=253
// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$`
type ObjectName string

// LabelValue is the value of a label.
// +kubebuilder:validation:MaxLength=63
// +kubebuilder:validation:Pattern=`^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$`
type LabelValue string

// The API server drops a null field before it validates. A selector whose matchLabels is null, as from a
// template with no value, would then be empty and match everything. So the fields of Selector are
// nullable, which keeps the null for a rule to refuse.

// An object may be stored with a key that no label can have. Its status and its other fields must stay writable, so
// the rules on keys pass a value that is unchanged. Kubernetes 1.29 drops optionalOldSelf, after which oldSelf is a
// plain value and the rules run only on updates. They compare it in both forms, so that they compile there too.

// Selector is a Kubernetes label selector. All of its requirements must hold.
// +structType=atomic
// +kubebuilder:validation:XValidation:rule="size(dyn(self)) == 0 || has(self.matchLabels) || has(self.matchExpressions)",message="matchLabels or matchExpressions has no value, as when a template has none for it"
type Selector struct {
	// Labels that must be present with these values.
	// +optional
	// +nullable
	// +kubebuilder:validation:MaxProperties=32
	// +kubebuilder:validation:XValidation:rule="size(self) > 0",message="is empty, as when a template has no value for it; name a label, or leave matchLabels out"
	// +kubebuilder:validation:XValidation:rule="self.all(key, key.indexOf('/') <= 253 && key.matches('^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$')) || dyn(oldSelf) in [dyn(self), dyn(optional.of(self))]",optionalOldSelf=true,message="has a key that no label can have; write a name of up to 63 letters, digits, '-', '_' and '.', after an optional prefix such as example.com/"
	MatchLabels map[string]LabelValue `json:"matchLabels,omitempty"`

	// Requirements on labels.
	// +optional
	// +nullable
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=16
	// +kubebuilder:validation:XValidation:rule="self.all(e, e.key.indexOf('/') <= 253 && e.key.matches('^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$')) || dyn(oldSelf) in [dyn(self), dyn(optional.of(self))]",optionalOldSelf=true,message="has a key that no label can have; write a name of up to 63 letters, digits, '-', '_' and '.', after an optional prefix such as example.com/"
	MatchExpressions []Requirement `json:"matchExpressions,omitempty"`
}

// Requirement relates a label to a set of values.
// +kubebuilder:validation:XValidation:rule="(self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)",message="In and NotIn need values; Exists and DoesNotExist take none"
type Requirement struct {
	// The label's key.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=317
	Key string `json:"key"`

	// How the label relates to the values.
	// +kubebuilder:validation:Enum=In;NotIn;Exists;DoesNotExist
	Operator metav1.LabelSelectorOperator `json:"operator"`

	// The values, for In and NotIn.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=64
	Values []LabelValue `json:"values,omitempty"`
}

// SecretRef names a Secret in the controller's namespace.
type SecretRef struct {
	// The Secret's name.
	Name ObjectName `json:"name"`
}

// URL is the base address of a server.
// +kubebuilder:validation:MaxLength=512
// +kubebuilder:validation:XValidation:rule="self.matches('^https?://[^/@?# ]+(/[^?# ]*)?$')",message="must be an http or https URL with no query; credentials go in secretRef"
type URL string

// Observation is the part of status that every kind has.
type Observation struct {
	// The generation of the spec that this status describes.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`

	// The object's conditions. Ready follows kstatus.
	// +optional
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// Blocker is one reason why work waits.
type Blocker struct {
	// The kind of wait, as in the reason label of the metrics.
	Reason string `json:"reason"`

	// What is in the way.
	Message string `json:"message"`

	// What would clear it.
	// +optional
	Cure string `json:"cure,omitempty"`
}

// BlockerCount says how many objects wait for one reason.
type BlockerCount struct {
	// The kind of wait.
	Reason string `json:"reason"`

	// How many objects it holds. One object can count under several reasons.
	Count int32 `json:"count"`
}
