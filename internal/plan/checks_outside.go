package plan

import (
	"slices"
	"time"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
	"github.com/ebbtide-dev/ebbtide/internal/snapshot"
)

const (
	// A gate's answer is good for gateLife. One that holds is asked again as often, while something waits on it.
	gateLife = 5 * time.Second
	// A holding gate is still shown for gateMemory once nothing waits on it alone.
	gateMemory  = time.Minute
	machineLife = time.Minute
	refusalLife = 15 * time.Second
	// maxMachineQuestions bounds the calls that one pass sends to a management cluster.
	maxMachineQuestions = 16
)

// consult gives the answer to a question if there is one, and whether it is recent. If it is not, and
// the answer would decide something, the question is put again.
func (p *pass) consult(q snapshot.Question, life time.Duration, decisive bool) (answer snapshot.Answer, found, recent bool) {
	answer, found = p.s.Answers[q]
	recent = found && p.now.Before(answer.Answered.Add(life))
	if decisive && recent {
		p.wakeAt(answer.Answered.Add(life))
	} else if decisive && !slices.Contains(p.questions, q) {
		p.questions = append(p.questions, q)
	}
	return answer, found, recent
}

// gateHolds asks the gates of the owner and of the caps, but only for a node that nothing else holds.
func gateHolds(p *pass, v *Verdict, decisive bool) (blockers []Blocker) {
	for _, pool := range v.class.pools {
		if pool.Policy != v.Policy && !pool.Policy.IsCap() {
			continue
		}
		for _, gate := range pool.Policy.Object.Spec.Gates {
			answer, _, recent := p.consult(snapshot.Ask(snapshot.TopicGate, pool.Policy.Object, gate.Name), gateLife, decisive)
			switch {
			case answer.Problem != "" && (decisive || !p.passed(answer.Answered.Add(gateMemory))):
				pool.HoldingGates[gate.Name] = answer.Problem
				blockers = append(blockers, block(Gate, "gate "+gate.Name+" of policy "+pool.Policy.Name+": "+answer.Problem,
					"put right what the gate reports; it is asked again every few seconds")...)
			case decisive && !recent:
				blockers = append(blockers, block(Gate, "gate "+gate.Name+" of policy "+pool.Policy.Name+" has not answered yet",
					"wait; the controller asks it before each start")...)
			}
		}
	}
	return blockers
}

// machineRefuses asks the management cluster about the node's Machine, and gives its drain rules.
func machineRefuses(p *pass, v *Verdict, decisive bool) ([]Blocker, []snapshot.DrainRule) {
	if v.Policy.Retire.Method != v1alpha1.RetireClusterAPI {
		return nil, nil
	}
	q := snapshot.Ask(snapshot.TopicMachine, v.Policy.Object, v.Node.Name)
	life := machineLife
	if p.s.Answers[q].Problem != "" {
		life = refusalLife
	}
	answer, found, _ := p.consult(q, life, decisive && len(p.questions) < maxMachineQuestions)
	switch {
	case answer.Problem != "":
		return block(CannotRetire, answer.Problem, "put that right, or give the node a policy with another retire.method"), nil
	case !found && decisive:
		return block(CannotRetire, "Machine "+v.Node.Machine.String()+" has not been checked yet", "wait; the controller checks it before the cordon"), nil
	}
	// An old answer will do here, since the rotation checks again before it cordons.
	return nil, answer.DrainRules
}
