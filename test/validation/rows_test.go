package validation_test

import (
	"fmt"
	"strings"
)

// A row is a manifest, and who is the first to object to it.
type row struct {
	name, text string
	stage      stage
	// says is part of the objection.
	says string
}

type stage int

const (
	nobody stage = iota
	apiServer
	// apiServerSince130 is for a rule with optionalOldSelf, which Kubernetes 1.29 runs only on updates.
	apiServerSince130
	// afterApply is for what no schema can see. The validate command must.
	afterApply
)

func object(kind, metadata, spec string) string {
	return fmt.Sprintf("apiVersion: ebbtide.dev/v1alpha1\nkind: %s\nmetadata: {%s}\nspec: {%s}\n", kind, metadata, spec)
}

func window(spec string) string  { return object("MaintenanceWindow", "name: x", spec) }
func policy(spec string) string  { return object("NodeRotationPolicy", "name: x", spec) }
func cleanup(spec string) string { return object("PodCleanupPolicy", "name: x", spec) }
func fleetwide(spec string) string {
	return object("ClusterPodCleanupPolicy", "name: x", "windows: [always], "+spec)
}
func pause(spec string) string { return object("DisruptionPause", "name: x", spec) }

func recurring(schedule, duration string) string {
	return window(fmt.Sprintf("allow: [{schedule: %q, duration: %s}]", schedule, duration))
}

func weekly(more string) string {
	return window(`allow: [{schedule: "0 9 * * tue", duration: 1h, ` + more + "}]")
}

func rotating(more string) string {
	return policy("allNodes: true, windows: [always], retire: {method: Karpenter}, " + more)
}

const daily = `allow: [{schedule: "@daily", duration: 1h}]`

var windowRows = []row{
	{"a whole window", window(`timeZone: Europe/Berlin,
    allow: [{schedule: "0 9 * * mon-thu", duration: 7h}, {start: "2027-01-09T10:00", end: "2027-01-09T14:00"}],
    deny: [{name: lunch, schedule: "0 12 * * *", duration: 1h}, {name: year-end, start: "2026-12-20", end: "2027-01-03"}]`), nobody, ""},
	{"the cron dialect", recurring(" 0  22-2 * JAN tue#2,7 ", "1d12h"), nobody, ""},
	{"the last Monday", recurring("0 9 * * mon#L", "1h"), nobody, ""},
	{"@midnight", recurring("@midnight", "1h"), nobody, ""},
	{"@yearly", recurring("@yearly", "1h"), nobody, ""},
	{"@annually", recurring("@annually", "1h"), nobody, ""},
	{"every other week", weekly(`everyWeeks: 2, weekOf: "2027-01-04"`), nobody, ""},
	{"a weekOf from Kustomize", weekly(`everyWeeks: 2, weekOf: "2027-01-04T00:00:00Z"`), nobody, ""},
	{"everyWeeks alone", weekly("everyWeeks: 2"), apiServer, "a date in one of the weeks"},
	{"weekOf alone", weekly(`weekOf: "2027-01-04"`), apiServer, "add everyWeeks"},
	{"every 0 weeks", weekly(`everyWeeks: 0, weekOf: "2027-01-04"`), apiServer, "greater than or equal to 1"},
	{"the week of 30 February", weekly(`everyWeeks: 2, weekOf: "2027-02-30"`), apiServer, "must be a date"},
	{"everyWeeks on dates", window(`deny: [{start: "2027-01-01", end: "2027-01-02", everyWeeks: 2, weekOf: "2027-01-04"}]`), apiServer, "only for an entry with a schedule"},
	{"unquoted dates", window("timeZone: Asia/Tokyo, deny: [{start: 2026-12-20, end: 2027-01-03}]"), nobody, ""},
	{"an offset in a zone", window(`timeZone: Asia/Tokyo, deny: [{start: "2026-12-20T00:00:00+00:00", end: "2027-01-03T00:00:00+00:00"}]`), nobody, ""},
	{"Z in Etc/UTC", window(`timeZone: Etc/UTC, deny: [{start: "2026-12-20T00:00:00Z", end: "2027-01-03T01:00:00Z"}]`), nobody, ""},
	{"a namespace on a cluster kind", object("MaintenanceWindow", "name: x, namespace: shop", daily), nobody, ""},
	{"a status from a dump", window(daily) + "status: {open: true}\n", nobody, ""},
	{"no entries", window("timeZone: UTC"), apiServer, "at least one allow or deny"},
	{"the name always", object("MaintenanceWindow", "name: always", daily), apiServer, "reserved"},
	{"a name in capitals", object("MaintenanceWindow", "name: Office", daily), apiServer, "lowercase"},
	{"a bad label", object("MaintenanceWindow", `name: x, labels: {a: "b c"}`, daily), apiServer, "a valid label"},
	{"an unknown field in metadata", object("MaintenanceWindow", "name: x, lables: {}", daily), apiServer, "unknown field"},
	{"an unknown field", window(daily + ", timezone: UTC"), apiServer, "spec.timezone"},
	{"an unknown zone", window(daily + ", timeZone: Europe/Atlantis"), apiServer, "IANA"},
	{"the zone Local", window(daily + ", timeZone: Local"), apiServer, "IANA"},
	{"an offset as the zone", window(daily + `, timeZone: "+01:00"`), apiServer, "IANA"},
	{"@every", recurring("@every 1h", "1h"), apiServer, "no fixed start"},
	{"six fields", recurring("0 0 9 * * mon", "1h"), apiServer, "five fields"},
	{"a zone in the schedule", recurring("CRON_TZ=UTC 0 9 * * *", "1h"), apiServer, "spec.timeZone"},
	{"a bare number as a window's duration", recurring("@daily", "8"), apiServer, "with a unit"},
	{"a quoted number as a window's duration", recurring("@daily", `"8"`), apiServer, "with a unit"},
	{"a window of no length", recurring("@daily", "0s"), apiServer, "longer than zero"},
	{"a window of 200000d", recurring("@daily", "200000d"), apiServer, "100 years"},
	{"a schedule with an end", window(`allow: [{schedule: "@daily", end: "2027-01-01"}]`), apiServer, "either schedule and duration"},
	{"Z in a zone", window(`timeZone: Asia/Tokyo, deny: [{start: "2026-12-20T01:00:00Z", end: "2027-01-03"}]`), apiServer, "quote the date"},
	{"an end at midnight Z", window(`deny: [{start: "2026-12-20", end: "2027-01-03T00:00:00Z"}]`), apiServer, "quote the date"},
	{"a date the American way", window(`deny: [{start: "12/20/2026", end: "2027-01-03"}]`), apiServer, "must be a date or time"},
	{"33 allows", window("allow: [" + strings.Repeat(`{schedule: "@daily", duration: 1h},`, 33) + "]"), apiServer, "at most 32"},
	{"a schedule that never fires", recurring("0 0 30 2 *", "1h"), afterApply, "never fires"},
	{"the hour 25", recurring("0 25 * * *", "1h"), afterApply, "0 to 23"},
	{"an end before its start", window(`deny: [{start: "2027-02-01", end: "2027-01-01"}]`), afterApply, "not after the start"},
}

var rotationRows = []row{
	{"a whole policy", policy(`nodeSelector: {matchLabels: {pool: general}}, windows: [always], expireAfter: 30d, createdBefore: "2027-01-05T00:00:00Z",
    empty: {after: 10m, ignorePods: {matchLabels: {tier: movable}}, keepNodes: 0}, hardExpiry: {after: 45d, overrides: [Windows, DoNotDisrupt]},
    budget: {maxConcurrent: 1, maxUnavailable: 20%, cooldown: 5m, topologyKey: topology.kubernetes.io/zone},
    gates: [{name: errors, prometheus: {url: "http://prometheus:9090", query: "up == 0"}}], surge: {enabled: true, timeout: 10m},
    drain: {estimate: 5m, onWindowClose: Finish, singleReplica: Restart, beforeDrain: {cronJob: announce}},
    retire: {method: Karpenter, timeout: 20m}, recovery: {requireNode: false, maxFailures: 3}`), nobody, ""},
	{"every signal", rotating(`dueWhen: [{name: image, drifted: {reasons: [AMIDrift]}, after: 2d, within: 7d}, {name: any, drifted: {}},
    {name: reboot, condition: RebootRequired}, {name: old, selector: {matchLabels: {image: v41}}},
    {name: cve, kernelBelow: "6.1.112-124.190.amzn2023.x86_64"}, {name: kubelet, kubeletBelow: v1.31.5}],
    hardExpiry: {overrides: [Windows]}`), nobody, ""},
	{"ahead", rotating("hardExpiry: {after: 30d, ahead: true}"), nobody, ""},
	{"a cap that holds", policy("allNodes: true, holdAutoscalers: [Paused, Denied, Closed]"), nobody, ""},
	{"a hold for another reason", policy("allNodes: true, holdAutoscalers: [Frozen]"), apiServer, `"Denied"`},
	{"a signal with no windows", policy("allNodes: true, dueWhen: [{name: a, drifted: {}}], retire: {method: Karpenter}"), apiServer, "write [always]"},
	{"a signal with no method", policy("allNodes: true, dueWhen: [{name: a, drifted: {}}], windows: [always]"), apiServer, "retire.method is required"},
	{"drifted with no value", rotating("dueWhen: [{name: a, drifted: }]"), apiServer, "write drifted: {}"},
	{"two signals in one entry", rotating("dueWhen: [{name: a, drifted: {}, condition: RebootRequired}]"), apiServer, "exactly one of"},
	{"two entries of one name", rotating("dueWhen: [{name: a, drifted: {}}, {name: a, condition: B}]"), apiServer, "Duplicate"},
	{"a name with a space", rotating("dueWhen: [{name: a b, drifted: {}}]"), apiServer, "such as new-image"},
	{"the condition Ready", rotating("dueWhen: [{name: a, condition: Ready}]"), apiServer, "every healthy node"},
	{"a condition with its status", rotating("dueWhen: [{name: a, condition: Ready=False}]"), apiServer, "alone"},
	{"a signal with an empty selector", rotating("dueWhen: [{name: a, selector: {}}]"), apiServer, "use createdBefore"},
	{"a version as a number", rotating("dueWhen: [{name: a, kubeletBelow: 1.30}]"), apiServer, "string"},
	{"a version with an operator", rotating(`dueWhen: [{name: a, kernelBelow: "<6.12"}]`), apiServer, "must be a version"},
	{"after as a bare number", rotating("dueWhen: [{name: a, drifted: {}, after: 2}]"), apiServer, "with a unit"},
	{"within with nothing to override", rotating("dueWhen: [{name: a, drifted: {}, within: 7d}]"), apiServer, "needs hardExpiry.overrides"},
	{"within before after", rotating("dueWhen: [{name: a, drifted: {}, after: 2d, within: 1d}], hardExpiry: {overrides: [Windows]}"), afterApply, "shorter than after"},
	{"hardExpiry with no deadline", rotating("hardExpiry: {overrides: [Windows]}"), apiServer, "needs a deadline"},
	{"ahead of nothing", rotating("dueWhen: [{name: a, drifted: {}, within: 7d}], hardExpiry: {ahead: true, overrides: [Windows]}"), apiServer, "ahead needs after"},
	{"a cap", policy("allNodes: true, budget: {maxConcurrent: 5}"), nobody, ""},
	{"Never needs no window", policy("nodeSelector: {matchLabels: {a: b}}, expireAfter: Never"), nobody, ""},
	{"100 years", rotating("expireAfter: 36500d"), nobody, ""},
	{"no selector", policy("priority: 1"), apiServer, "allNodes: true"},
	{"a null selector", policy("nodeSelector: "), apiServer, "allNodes: true"},
	{"an empty selector", policy("nodeSelector: {}"), apiServer, "allNodes: true"},
	{"null matchLabels", policy("nodeSelector: {matchLabels: }"), apiServer, "allNodes: true"},
	{"empty matchLabels", policy("nodeSelector: {matchLabels: {}}"), apiServer, "template"},
	{"a label with a null value", policy("nodeSelector: {matchLabels: {pool: }}"), apiServer, "matchLabels"},
	{"one of two labels with a null value", policy("nodeSelector: {matchLabels: {pool: , arch: arm64}}"), afterApply, "has no value"},
	{"a selector and allNodes", policy("allNodes: true, nodeSelector: {matchLabels: {a: b}}"), apiServer, "not both"},
	{"In with no values", policy("nodeSelector: {matchExpressions: [{key: a, operator: In}]}"), apiServer, "need values"},
	{"a trigger with no windows", policy("allNodes: true, expireAfter: 30d, retire: {method: Karpenter}"), apiServer, "write [always]"},
	{"a trigger with no method", policy("allNodes: true, expireAfter: 30d, windows: [always]"), apiServer, "retire.method is required"},
	{"a window listed twice", policy("allNodes: true, windows: [a, a]"), apiServer, "Duplicate"},
	{"a bare number as an age", rotating("expireAfter: 30"), apiServer, "with a unit"},
	{"a bare zero", rotating("budget: {cooldown: 0}"), apiServer, "with a unit"},
	{"a negative age", rotating("expireAfter: -1h"), apiServer, "with a unit"},
	{"an age of 200000d", rotating("expireAfter: 200000d"), apiServer, "100 years"},
	{"an age just over 100 years", rotating("expireAfter: 40000d"), afterApply, "100 years"},
	{"a date for a time", rotating("createdBefore: 2027-01-05"), apiServer, "RFC 3339"},
	{"a time in lower case", rotating(`createdBefore: "2027-01-05t00:00:00z"`), apiServer, "RFC 3339"},
	{"an offset that Go can't parse", rotating(`createdBefore: "2027-01-05T00:00:00+99:00"`), afterApply, "RFC 3339"},
	{"a negative budget", rotating("budget: {maxConcurrent: -1}"), apiServer, "a count"},
	{"a duration as a budget", rotating("budget: {maxConcurrent: 1h}"), apiServer, "a count"},
	{"maxPerWindow with always", rotating("budget: {maxPerWindow: 1}"), apiServer, "real window"},
	{"an unknown action", rotating("drain: {jobPods: evict}"), apiServer, `"Protect", "Evict"`},
	{"a word for a boolean", rotating(`dryRun: "true"`), apiServer, "boolean"},
	{"a gate with no source", rotating("gates: [{name: a}]"), apiServer, "either prometheus or alertmanager"},
	{"no wait for Alertmanager", rotating(`gates: [{name: a, alertmanager: {url: "http://a", minUptime: 0s}}]`), nobody, ""},
	{"a bare number as an uptime", rotating(`gates: [{name: a, alertmanager: {url: "http://a", minUptime: 120}}]`), apiServer, "with a unit"},
	{"all that protects a fleet", policy(`allNodes: true, windows: [always], retire: {method: External, inPlace: true, delay: 60s},
    drain: {lastReplica: Keep, localVolumes: Discard, handOver: {enabled: true, pods: {matchLabels: {app: broker}}, timeout: 10m}}`), nobody, ""},
	{"inPlace switched off", policy("allNodes: true, windows: [always], retire: {method: Karpenter, inPlace: false}"), nobody, ""},
	{"inPlace for a machine that ends", policy("allNodes: true, windows: [always], retire: {method: Karpenter, inPlace: true}"), apiServer, "inPlace is only for"},
	{"a delay with no unit", policy(`allNodes: true, windows: [always], retire: {method: External, delay: "60"}`), apiServer, "retire.delay"},
	{"lastReplica: Block", rotating("drain: {lastReplica: Block}"), apiServer, "Unsupported value"},
	{"localVolumes: Evict", rotating("drain: {localVolumes: Evict}"), apiServer, "Unsupported value"},
	{"handing over every pod", rotating("drain: {handOver: {enabled: true, pods: {}}}"), apiServer, "would hand over every pod"},
	{"no time to hand over", rotating("drain: {handOver: {timeout: 0s}}"), apiServer, "must be longer than zero"},
	{"Job with no CronJob", policy("allNodes: true, windows: [always], retire: {method: Job}"), apiServer, "cronJob is required"},
	{"empty with ClusterAPI", policy("allNodes: true, windows: [always], empty: {after: 1m}, retire: {method: ClusterAPI}"), apiServer, "replace the Machine"},
}

var cleanupRows = []row{
	{"a whole clean-up", cleanup("podSelector: {}, phases: [Failed], reasons: [Evicted], containerReasons: [OOMKilled], ownerKinds: [None], ttlAfterFinished: 1h, maxTerminalPods: 500, idle: {after: 1h}, windows: [always]"), nobody, ""},
	{"a cluster clean-up with no TTL", fleetwide("namespaceSelector: {}"), nobody, ""},
	{"an idle query", fleetwide(`idle: {after: 1h, prometheus: {url: "http://p:9090", query: q, threshold: "0.5"}}`), nobody, ""},
	{"clean-up with no windows", cleanup("ttlAfterFinished: 1h"), apiServer, "spec.windows: Required"},
	{"no container reasons", fleetwide("containerReasons: []"), apiServer, "at least 1"},
	{"running pods", fleetwide("phases: [Running]"), apiServer, `"Failed", "Succeeded"`},
	{"a count as a TTL", fleetwide("ttlAfterFinished: 500"), apiServer, "with a unit"},
	{"a TTL of 200000d", fleetwide("ttlAfterFinished: 200000d"), apiServer, "100 years"},
	{"a duration as a count", fleetwide("maxTerminalPods: 1h"), apiServer, "integer"},
	{"a pod label with a null value", fleetwide("podSelector: {matchLabels: {app: }}"), apiServer, "matchLabels"},
	{"null matchLabels for pods", fleetwide("podSelector: {matchLabels: }"), apiServer, "has no value"},
	{"a URL in a namespaced policy", cleanup(`windows: [always], idle: {after: 1h, prometheus: {url: "http://p", query: q}}`), apiServer, "spec.idle.prometheus"},
	{"namespaces in a namespaced policy", cleanup("windows: [always], namespaceSelector: {}"), apiServer, "spec.namespaceSelector"},
}

var pauseRows = []row{
	{"a whole pause", pause("reason: INC-4211, until: 2027-01-05T18:00:00Z, targets: [Nodes, Pods], policies: [general, shop/jobs]"), nobody, ""},
	{"no reason", pause("targets: [Nodes]"), apiServer, "spec.reason: Required"},
	{"no targets", pause("reason: r, targets: []"), apiServer, "leave it out"},
	{"no policies", pause("reason: r, policies: []"), apiServer, "leave it out"},
	{"a leap second", pause(`reason: r, until: "2026-12-31T23:59:60Z"`), apiServer, "RFC 3339"},
	{"30 February", pause(`reason: r, until: "2027-02-30T00:00:00Z"`), afterApply, "day out of range"},
}
