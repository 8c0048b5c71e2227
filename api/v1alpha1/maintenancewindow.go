package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// MaintenanceWindow says when disruption is allowed. Policies refer to it by name.
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,categories=ebbtide,shortName=mw
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Zone",type=string,JSONPath=`.spec.timeZone`
// +kubebuilder:printcolumn:name="Open",type=boolean,JSONPath=`.status.open`
// +kubebuilder:printcolumn:name="Next open",type=string,JSONPath=`.status.nextOpen`
// +kubebuilder:printcolumn:name="Next close",type=string,JSONPath=`.status.nextClose`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Status",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`,priority=1
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:validation:XValidation:rule="self.metadata.name != 'always'",message="the name always is reserved for the built-in window"
type MaintenanceWindow struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// When the window is open.
	Spec MaintenanceWindowSpec `json:"spec"`

	// Whether it is open now, and when that changes.
	// +optional
	// +kubebuilder:default={observedGeneration: 0}
	Status MaintenanceWindowStatus `json:"status,omitzero"`
}

// MaintenanceWindowSpec is open while some allow entry is active and no deny entry is.
// +kubebuilder:validation:XValidation:rule="(has(self.allow) && size(self.allow) > 0) || (has(self.deny) && size(self.deny) > 0)",message="needs at least one allow or deny entry"
// +kubebuilder:validation:XValidation:rule="!has(self.timeZone) || self.timeZone in ['UTC', 'Etc/UTC'] || !has(self.allow) || self.allow.all(e, !(has(e.start) && e.start.endsWith('Z')) && !(has(e.end) && e.end.endsWith('Z')))",message="allow has a time that ends in Z, but timeZone is not UTC; Kustomize does this to an unquoted date, so quote the date, or write +00:00"
// +kubebuilder:validation:XValidation:rule="!has(self.timeZone) || self.timeZone in ['UTC', 'Etc/UTC'] || !has(self.deny) || self.deny.all(e, !(has(e.start) && e.start.endsWith('Z')) && !(has(e.end) && e.end.endsWith('Z')))",message="deny has a time that ends in Z, but timeZone is not UTC; Kustomize does this to an unquoted date, so quote the date, or write +00:00"
type MaintenanceWindowSpec struct {
	// The IANA zone in which schedules, dates and local times are read. Default UTC.
	// +optional
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=64
	// +kubebuilder:validation:XValidation:rule="self != 'Local' && !self.contains(':') && timestamp('2020-01-01T00:00:00Z').getHours(self) >= 0",message="must be an IANA time zone, such as Europe/Berlin"
	TimeZone string `json:"timeZone,omitempty"`

	// When disruption may happen.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=32
	Allow []WindowEntry `json:"allow,omitempty"`

	// When it may not, whatever this or any other window of the policy allows.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=128
	Deny []WindowEntry `json:"deny,omitempty"`
}

// WindowEntry is a recurring or a dated interval. It includes its start and excludes its end.
// +kubebuilder:validation:XValidation:rule="has(self.schedule) ? has(self.duration) && !has(self.start) && !has(self.end) : has(self.start) && has(self.end) && !has(self.duration)",message="needs either schedule and duration, or start and end"
// +kubebuilder:validation:XValidation:rule="!has(self.everyWeeks) || has(self.weekOf)",message="everyWeeks and weekOf go together: add weekOf, a date in one of the weeks"
// +kubebuilder:validation:XValidation:rule="!has(self.weekOf) || has(self.everyWeeks)",message="everyWeeks and weekOf go together: add everyWeeks, such as 2 for every other week"
// +kubebuilder:validation:XValidation:rule="!has(self.everyWeeks) || has(self.schedule)",message="everyWeeks is only for an entry with a schedule"
type WindowEntry struct {
	// A name for messages, such as year-end.
	// +optional
	// +kubebuilder:validation:MaxLength=63
	Name string `json:"name,omitempty"`

	// When each interval starts: five cron fields, or @hourly, @daily, @midnight, @weekly, @monthly, @yearly or @annually.
	// +optional
	// +kubebuilder:validation:MaxLength=256
	// +kubebuilder:validation:XValidation:rule="!self.contains('TZ=')",message="must not have a TZ= or CRON_TZ= prefix; set spec.timeZone"
	// +kubebuilder:validation:XValidation:rule="!self.contains('@every')",message="@every has no fixed start; write five cron fields, such as 0 */2 * * *"
	// +kubebuilder:validation:XValidation:rule="self.contains('TZ=') || self.contains('@every') || self.matches(r'^\\s*((?i)@(hourly|daily|weekly|monthly)|\\S+(\\s+\\S+){4})\\s*$') || self.trim().lowerAscii() in ['@midnight', '@yearly', '@annually']",message="must be five fields (minute, hour, day of month, month, day of week), or @hourly, @daily, @midnight, @weekly, @monthly, @yearly or @annually"
	Schedule string `json:"schedule,omitempty"`

	// How long each interval lasts, in elapsed time. A deny of whole days lasts until the same time on the clock, if that is later.
	// +optional
	Duration WindowDuration `json:"duration,omitempty"`

	// Keep the schedule to one week in this many, such as 2 for every other week. Default every week.
	// +optional
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=52
	EveryWeeks int32 `json:"everyWeeks,omitempty"`

	// A date in one of the weeks of everyWeeks. Weeks start on Monday, in timeZone.
	// +optional
	// +kubebuilder:validation:MaxLength=40
	// +kubebuilder:validation:XValidation:rule="self.matches('^[0-9]{4}-[0-9]{2}-[0-9]{2}(T00:00:00Z)?$') && timestamp(self.substring(0, 10) + 'T00:00:00Z').getFullYear() > 0",message="must be a date, such as 2027-01-04"
	WeekOf string `json:"weekOf,omitempty"`

	// The start of a dated interval: an RFC 3339 time, or a local time or date in timeZone.
	// +optional
	// +kubebuilder:validation:MaxLength=40
	// +kubebuilder:validation:XValidation:rule="self.matches('^[0-9]{4}-[0-9]{2}-[0-9]{2}')",message="must be a date or time, such as 2027-01-09 or 2027-01-09T10:00"
	Start string `json:"start,omitempty"`

	// The end of a dated interval, in the same forms. A date includes that whole day.
	// +optional
	// +kubebuilder:validation:MaxLength=40
	// +kubebuilder:validation:XValidation:rule="self.matches('^[0-9]{4}-[0-9]{2}-[0-9]{2}')",message="must be a date or time, such as 2027-01-09 or 2027-01-09T14:00"
	// +kubebuilder:validation:XValidation:rule="!self.endsWith('T00:00:00Z')",message="ends at T00:00:00Z, which is what Kustomize makes of an unquoted date, and loses that day; quote the date, or write +00:00"
	End string `json:"end,omitempty"`
}

// MaintenanceWindowStatus describes the window taken by itself.
type MaintenanceWindowStatus struct {
	Observation `json:",inline"`

	// Whether the window is open.
	// +optional
	Open bool `json:"open"`

	// When it next opens.
	// +optional
	NextOpen *metav1.Time `json:"nextOpen,omitempty"`

	// When it next closes.
	// +optional
	NextClose *metav1.Time `json:"nextClose,omitempty"`
}

// MaintenanceWindowList is a list of MaintenanceWindows.
// +kubebuilder:object:root=true
type MaintenanceWindowList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []MaintenanceWindow `json:"items"`
}
