package snapshot

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
)

// Topic is a kind of question that only an outside system can answer.
type Topic int

// The topics.
const (
	TopicGate     Topic = iota // Subject is the gate's name
	TopicMachine               // Subject is the node's name
	TopicActivity              // no Subject
)

// Question asks an outside system on behalf of one version of a policy, so that an edit voids the answer.
type Question struct {
	Topic           Topic
	Policy, Subject string
	PolicyUID       types.UID
	Generation      int64
}

// Answer is what an outside system said.
type Answer struct {
	// Asked is when the question was put, and Answered when the reply came.
	Asked, Answered time.Time
	// Problem is why work must wait, or "".
	Problem string
	// Machine is for TopicMachine.
	Machine Machine
	// Active is for TopicActivity. A pod is absent unless it was active, or has data for the whole of idle.after.
	Active map[types.NamespacedName]bool
}

// Machine is what a management cluster says about a node's Machine.
type Machine struct {
	DrainRules []DrainRule
	// InRollout is set if a rollout is going to replace the Machine.
	InRollout bool
	// Set is the Machine's MachineSet, or zero if that or its MachineDeployment could not be read. OnDelete is set if
	// its Machines are replaced only when someone deletes them.
	Set      NodeGroup
	OnDelete bool
	// GroupSizes has how many nodes each MachineSet of its cluster wants.
	GroupSizes map[NodeGroup]int32
	// Warning says what could not be read, and is done without.
	Warning string
}

// DrainRule is one pod selector of a Cluster API MachineDrainRule that applies to the Machine.
type DrainRule struct {
	Name             string
	Pods, Namespaces labels.Selector
	// Behavior is Drain, Skip or WaitCompleted.
	Behavior string
	Order    int64
}

// Ask makes a question for a cluster-scoped policy.
func Ask(topic Topic, policy metav1.Object, subject string) Question {
	return Question{
		Topic:      topic,
		Policy:     policy.GetName(),
		Subject:    subject,
		PolicyUID:  policy.GetUID(),
		Generation: policy.GetGeneration(),
	}
}
