package metrics

import (
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
	"github.com/ebbtide-dev/ebbtide/internal/rotation/drain"
	"github.com/ebbtide-dev/ebbtide/internal/state/policy"
)

var resultLabels = map[v1alpha1.RotationPhase]string{
	v1alpha1.PhaseSucceeded:  "succeeded",
	v1alpha1.PhaseRolledBack: "rolled_back",
	v1alpha1.PhaseFailed:     "failed",
}

var targetLabels = map[v1alpha1.PauseTarget]string{v1alpha1.TargetNodes: "nodes", v1alpha1.TargetPods: "pods"}

// Counters count what this process has done.
type Counters struct {
	rotations, evictions, deleted, forced *prometheus.CounterVec
	rotationDurations, planDurations      *prometheus.HistogramVec

	// mu guards rules, which are those that Track saw last.
	mu    sync.Mutex
	rules *policy.Rules
}

// NewCounters makes the counters.
func NewCounters() *Counters {
	counter := func(m Metric) *prometheus.CounterVec {
		return prometheus.NewCounterVec(prometheus.CounterOpts{Name: m.Name, Help: m.Help}, m.Labels)
	}
	histogram := func(m Metric, buckets ...float64) *prometheus.HistogramVec {
		return prometheus.NewHistogramVec(prometheus.HistogramOpts{Name: m.Name, Help: m.Help, Buckets: buckets}, m.Labels)
	}
	c := &Counters{
		rotations:         counter(rotationsTotal),
		evictions:         counter(evictionsTotal),
		deleted:           counter(podsDeletedTotal),
		forced:            counter(forcedTotal),
		rotationDurations: histogram(rotationDuration, 30, 60, 120, 300, 600, 1200, 1800, 3600, 7200, 86400),
		planDurations:     histogram(planDuration, .001, .01, .025, .05, .1, .25, 1),
		rules:             &policy.Rules{},
	}
	for _, result := range []drain.Result{drain.Evicted, drain.Gone, drain.Refused, drain.Errored} {
		c.evictions.WithLabelValues(string(result))
	}
	return c
}

func (c *Counters) collectors() []prometheus.Collector {
	return []prometheus.Collector{c.rotations, c.evictions, c.deleted, c.forced, c.rotationDurations, c.planDurations}
}

// Track gives each policy its series at zero, so that a first increase shows, and drops those of deleted policies.
func (c *Counters) Track(rules *policy.Rules) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if rules == c.rules {
		return
	}
	c.trackNodePolicies(rules)
	c.trackCleanupPolicies(rules)
	c.rules = rules
}

func (c *Counters) trackNodePolicies(rules *policy.Rules) {
	for _, p := range c.rules.NodePolicies {
		if rules.NodePolicy(p.Name) == nil {
			ofPolicy := prometheus.Labels{"policy": p.Name}
			c.rotations.DeletePartialMatch(ofPolicy)
			c.forced.DeletePartialMatch(ofPolicy)
			c.rotationDurations.DeletePartialMatch(ofPolicy)
		}
	}
	overrides := []v1alpha1.Override{v1alpha1.OverrideWindows, v1alpha1.OverrideDoNotDisrupt, v1alpha1.OverridePodDisruptionBudgets}
	for _, p := range rules.NodePolicies {
		c.rotationDurations.WithLabelValues(p.Name)
		for _, result := range resultLabels {
			c.rotations.WithLabelValues(p.Name, result)
		}
		for _, override := range overrides {
			c.forced.WithLabelValues(p.Name, string(override))
		}
	}
}

func (c *Counters) trackCleanupPolicies(rules *policy.Rules) {
	present := map[string]bool{}
	for _, p := range rules.CleanupPolicies {
		present[p.Name] = true
		c.deleted.WithLabelValues(p.Name)
	}
	for _, p := range c.rules.CleanupPolicies {
		if !present[p.Name] {
			c.deleted.DeleteLabelValues(p.Name)
		}
	}
}

// RotationEnded counts a rotation that has reached a final phase.
func (c *Counters) RotationEnded(policyName string, phase v1alpha1.RotationPhase, took time.Duration) {
	c.rotations.WithLabelValues(policyName, resultLabels[phase]).Inc()
	if phase == v1alpha1.PhaseSucceeded {
		c.rotationDurations.WithLabelValues(policyName).Observe(took.Seconds())
	}
}

// Eviction counts a request to the Eviction API.
func (c *Counters) Eviction(result drain.Result) { c.evictions.WithLabelValues(string(result)).Inc() }

// PodDeleted counts a pod that clean-up has removed.
func (c *Counters) PodDeleted(policyName string) { c.deleted.WithLabelValues(policyName).Inc() }

// Forced counts a step that only an override allowed.
func (c *Counters) Forced(policyName string, override v1alpha1.Override) {
	c.forced.WithLabelValues(policyName, string(override)).Inc()
}

// Planned records the time that a planning pass took.
func (c *Counters) Planned(target v1alpha1.PauseTarget, took time.Duration) {
	c.planDurations.WithLabelValues(targetLabels[target]).Observe(took.Seconds())
}
