package loops

import (
	"context"
	"maps"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
	"github.com/ebbtide-dev/ebbtide/internal/rotation/retire"
	"github.com/ebbtide-dev/ebbtide/internal/state/gate"
	"github.com/ebbtide-dev/ebbtide/internal/state/policy"
	"github.com/ebbtide-dev/ebbtide/internal/state/snapshot"
)

const (
	// questionTimeout ends a question that its own time limit has not. It is the longer of the two, since the
	// other gives a message that names the cause.
	questionTimeout = gate.MaxTimeout + 10*time.Second
	// answerRetention is how long an answer stays in the snapshot. The planner decides how long it trusts one.
	answerRetention = time.Hour
)

// Monitoring asks Prometheus and Alertmanager. A problem is the reason why work must wait, or "".
type Monitoring interface {
	Gate(ctx context.Context, gate v1alpha1.Gate) (problem string)
	Activity(ctx context.Context, idle *policy.Idle, now time.Time) (active map[types.NamespacedName]bool, problem string)
}

// questions puts the planners' questions to outside systems, and writes the answers into the snapshot.
// Each is asked in the background, so that a slow system delays neither planning nor a pause.
type questions struct {
	*shared

	mu       sync.Mutex
	inFlight map[snapshot.Question]bool
}

func newQuestions(common *shared) *questions {
	return &questions{shared: common, inFlight: map[snapshot.Question]bool{}}
}

// ask puts each question that is not already waiting for its answer.
func (q *questions) ask(ctx context.Context, wanted []snapshot.Question) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, question := range wanted {
		if q.inFlight[question] {
			continue
		}
		q.inFlight[question] = true
		q.InBackground(ctx, func(ctx context.Context) {
			q.record(question, q.fetchAnswer(ctx, question))
		})
	}
}

func (q *questions) fetchAnswer(ctx context.Context, question snapshot.Question) snapshot.Answer {
	ctx, cancel := context.WithTimeout(ctx, questionTimeout)
	defer cancel()
	rules := q.rules()
	answer := snapshot.Answer{Asked: q.Clock.Now(), Problem: "the policy changed while it was being checked"}

	if question.Topic == snapshot.TopicActivity {
		cleanupPolicy := rules.CleanupPolicy(question.Policy)
		if cleanupPolicy != nil && askedFor(question, cleanupPolicy.Object) {
			answer.Active, answer.Problem = q.Monitoring.Activity(ctx, cleanupPolicy.Idle, answer.Asked)
		}
		return answer
	}

	nodePolicy := rules.NodePolicy(question.Policy)
	if nodePolicy == nil || !askedFor(question, nodePolicy.Object) {
		return answer
	}
	if question.Topic == snapshot.TopicMachine {
		answer.Machine, answer.Problem = q.inspectMachine(ctx, nodePolicy, question.Subject)
		return answer
	}
	for _, gate := range nodePolicy.Object.Spec.Gates {
		if gate.Name == question.Subject {
			answer.Problem = q.Monitoring.Gate(ctx, gate)
		}
	}
	return answer
}

// askedFor reports whether the question is about this generation of the policy.
func askedFor(question snapshot.Question, object policy.Object) bool {
	return question == snapshot.Ask(question.Topic, object, question.Subject)
}

func (q *questions) inspectMachine(ctx context.Context, nodePolicy *policy.NodePolicy, nodeName string) (machine snapshot.Machine, problem string) {
	var node corev1.Node
	var progress retire.Progress
	err := q.Client.Get(ctx, client.ObjectKey{Name: nodeName}, &node)
	if err == nil {
		progress, err = q.retirer.Inspect(ctx, retire.Target{Node: &node, Settings: nodePolicy.Retire})
	}
	switch {
	case err != nil:
		return snapshot.Machine{}, "the node's Machine cannot be checked: " + err.Error()
	case progress.State != retire.NotBegun:
		return progress.Machine, progress.Message
	}
	return progress.Machine, ""
}

// record stores an answer, which wakes the planners.
func (q *questions) record(question snapshot.Question, answer snapshot.Answer) {
	q.Cache.Write(func(snap *snapshot.Snapshot, now time.Time) []snapshot.Change {
		maps.DeleteFunc(snap.Answers, func(_ snapshot.Question, old snapshot.Answer) bool {
			return now.Sub(old.Answered) > answerRetention
		})
		answer.Answered = now
		snap.Answers[question] = answer
		snap.PutMachineSets(answer.Machine.GroupSizes)
		if set := answer.Machine.Set; set != (snapshot.NodeGroup{}) {
			snap.PutStrategy(set, answer.Machine.OnDelete)
		}

		// This is done while the snapshot is locked, so that a pass which sees the answer can ask again.
		q.mu.Lock()
		defer q.mu.Unlock()
		delete(q.inFlight, question)
		return []snapshot.Change{{Kind: snapshot.Answered}}
	})
}
