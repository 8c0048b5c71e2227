package startfirst_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/ebbtide-dev/ebbtide/internal/rotation/drain"
	"github.com/ebbtide-dev/ebbtide/internal/rotation/startfirst"
	"github.com/ebbtide-dev/ebbtide/internal/state/snapshot"
)

var began = time.Date(2027, 1, 4, 10, 0, 0, 0, time.UTC)

// scene reads pods written as NODE[,let-go][,new][,unready]. The rotation drains the node "ours", after "earlier".
func scene(replicas, maxSurge int32, pods string) (*startfirst.Deployment, startfirst.Drain) {
	deployment := &startfirst.Deployment{Workload: snapshot.Workload{Replicas: replicas, MaxSurge: maxSurge}}
	own := startfirst.Drain{Began: began, EarlierNodes: sets.New("earlier")}
	controlled := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{OwnerReferences: []metav1.OwnerReference{{Controller: new(true)}}}}
	for i, text := range strings.Fields(pods) {
		node, _, _ := strings.Cut(text, ",")
		record := &snapshot.Pod{
			Shape:   &snapshot.Shape{Traits: &snapshot.Traits{LetGo: strings.Contains(text, "let-go")}},
			Name:    fmt.Sprint(i),
			Node:    node,
			Ready:   !strings.Contains(text, "unready"),
			Created: snapshot.Stamp(began.Unix() - 1),
		}
		if strings.Contains(text, "new") {
			record.Created++
		}
		deployment.Pods = append(deployment.Pods, record)
		switch pod := (drain.Pod{Object: controlled, Record: record}); {
		case node == "ours" && record.LetGo:
			own.LetGo = append(own.LetGo, pod)
		case node == "ours":
			own.Next = append(own.Next, pod)
		}
	}
	return deployment, own
}

func names(pods []drain.Pod) (text string) {
	for _, pod := range pods {
		text += pod.Record.Name
	}
	return text
}

// The races between rotations are too narrow to provoke on a cluster, so the rules that rule them out are tested here.
func TestWhichPodsAreLetGoAndEvicted(t *testing.T) {
	for name, row := range map[string]struct {
		replicas, maxSurge int32
		pods               string
		// letGo and evict have the places of those pods in the list.
		letGo, evict string
	}{
		"as many as maxSurge":                          {3, 2, "ours ours ours", "01", ""},
		"room is left for an earlier rotation's pods":  {3, 2, "ours ours earlier", "0", ""},
		"and none is taken if they need it all":        {2, 1, "ours earlier", "", ""},
		"a later rotation's count once they're let go": {3, 2, "ours ours later,let-go", "0", ""},
		"not while the ReplicaSet has a pod too many":  {1, 2, "ours other,new", "", ""},

		"not before a successor exists":              {1, 1, "ours,let-go", "", ""},
		"one for each successor that is Ready":       {2, 2, "ours,let-go ours,let-go other,new other,new,unready", "", "0"},
		"the one that serves no one goes first":      {2, 2, "ours,let-go ours,let-go,unready other,new other,new,unready", "", "1"},
		"a pod that was broken before is no excuse":  {2, 1, "ours,let-go other,unready other,new,unready", "", ""},
		"nor an obstacle":                            {2, 1, "ours,let-go other,unready other,new", "", "0"},
		"two rotations don't share a successor":      {2, 2, "ours,let-go later,let-go other,new other,new,unready", "", ""},
		"after a scale-down, no successor is needed": {1, 1, "ours,let-go other", "", "0"},
	} {
		t.Run(name, func(t *testing.T) {
			deployment, own := scene(row.replicas, row.maxSurge, row.pods)
			decision := startfirst.Decide(deployment, own, began.Add(time.Minute))
			if names(decision.LetGo) != row.letGo || names(decision.Evict) != row.evict {
				t.Errorf("it lets go %q and evicts %q, want %q and %q", names(decision.LetGo), names(decision.Evict), row.letGo, row.evict)
			}
			someWait := len(decision.LetGo)+len(decision.Evict) < len(own.LetGo)+len(own.Next)
			if someWait != (decision.WaitingFor != "") {
				t.Errorf("some pod waits: %t, and the reason is %q", someWait, decision.WaitingFor)
			}
		})
	}
}
