package report

import (
	"cmp"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
	"github.com/ebbtide-dev/ebbtide/internal/state/policy"
)

// Pause is a DisruptionPause.
type Pause struct {
	Name   string `json:"name"`
	Reason string `json:"reason"`
	// Targets is never empty. Policies is empty for all.
	Targets      []v1alpha1.PauseTarget `json:"targets"`
	Policies     []string               `json:"policies"`
	Since        time.Time              `json:"since,omitzero"`
	Until        time.Time              `json:"until,omitzero"`
	Acknowledged bool                   `json:"acknowledged"`
	// Outstanding has the requests that the acknowledgement waits for.
	Outstanding []string `json:"outstanding,omitempty"`
	// NodesToHold counts the nodes whose marks of holdAutoscalers it waits for.
	NodesToHold int `json:"nodesToHold,omitempty"`
	// CanStillDisrupt has what else can take nodes while it is in force.
	CanStillDisrupt []v1alpha1.Disruptor `json:"canStillDisrupt,omitempty"`
	// Breaker names the policy whose breaker made the pause.
	Breaker string `json:"breaker,omitempty"`
	// Retiring has the nodes whose retirement cannot be recalled.
	Retiring          []string `json:"retiring"`
	KarpenterDeadline string   `json:"karpenterDeadline,omitempty"`
	Problem           string   `json:"problem,omitempty"`
}

// NewPause describes a pause.
func NewPause(object *v1alpha1.DisruptionPause) Pause {
	compiled := policy.CompilePause(object)
	pause := Pause{
		Name:     object.Name,
		Reason:   object.Spec.Reason,
		Targets:  []v1alpha1.PauseTarget{},
		Policies: append([]string{}, compiled.Policies...),
		Since:    utcSeconds(object.CreationTimestamp.Time),
		Until:    utcSeconds(compiled.Until),
		Breaker:  object.Labels[v1alpha1.LabelBreaker],
		Retiring: append([]string{}, object.Status.Retiring...),
		Problem:  compiled.Problems.String(),
	}
	for _, target := range []v1alpha1.PauseTarget{v1alpha1.TargetNodes, v1alpha1.TargetPods} {
		if compiled.HasTarget(target) {
			pause.Targets = append(pause.Targets, target)
		}
	}
	_, pause.Acknowledged = conditionMessage(object, v1alpha1.ConditionAcknowledged, metav1.ConditionTrue)
	if object.Status.ObservedGeneration == object.Generation {
		pause.Outstanding = object.Status.Outstanding
		pause.NodesToHold = int(object.Status.NodesToHold)
		pause.CanStillDisrupt = object.Status.CanStillDisrupt
	}
	pause.KarpenterDeadline, _ = conditionMessage(object, v1alpha1.ConditionKarpenterDeadline, metav1.ConditionTrue)
	if problem, notReady := conditionMessage(object, v1alpha1.ConditionReady, metav1.ConditionFalse); notReady {
		pause.Problem = problem
	}
	return pause
}

// conditionMessage gives what a condition says, or false unless it has that status and is about the pause's present spec.
func conditionMessage(object *v1alpha1.DisruptionPause, conditionType string, status metav1.ConditionStatus) (string, bool) {
	condition := meta.FindStatusCondition(object.Status.Conditions, conditionType)
	if condition == nil || condition.Status != status || condition.ObservedGeneration != object.Generation {
		return "", false
	}
	return cmp.Or(condition.Message, condition.Reason), true
}
