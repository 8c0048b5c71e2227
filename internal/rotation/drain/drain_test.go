package drain

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"
	"sigs.k8s.io/yaml"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
	"github.com/ebbtide-dev/ebbtide/internal/state/policy"
	"github.com/ebbtide-dev/ebbtide/internal/state/snapshot"
)

var now = time.Date(2027, 1, 4, 10, 0, 0, 0, time.UTC)

type view struct{ *snapshot.Snapshot }

func (v view) Read(read func(*snapshot.Snapshot)) { read(v.Snapshot) }

func parsed[T client.Object](t *testing.T, into T, texts ...string) T {
	for i := range texts {
		if err := yaml.UnmarshalStrict([]byte("{"+texts[i]+"}"), into); err != nil {
			t.Fatalf("%s: %v", texts[i], err)
		}
	}
	return into
}

func TestAnswersOfTheEvictionAPI(t *testing.T) {
	answer := func(code int32, reason metav1.StatusReason, cause metav1.CauseType, message string) error {
		return &apierrors.StatusError{ErrStatus: metav1.Status{Code: code, Reason: reason, Message: message, Details: &metav1.StatusDetails{Causes: []metav1.StatusCause{{Type: cause}}}}}
	}
	for name, row := range map[string]struct {
		err  error
		want Result
	}{
		"accepted":                   {nil, Evicted},
		"a PDB with no room":         {answer(429, metav1.StatusReasonTooManyRequests, policyv1.DisruptionBudgetCause, ""), Refused},
		"throttling":                 {answer(429, metav1.StatusReasonTooManyRequests, "", ""), Errored},
		"two PDBs":                   {answer(500, "", "", "This pod has more than one PodDisruptionBudget, which the eviction subresource does not support."), Refused},
		"another 500":                {answer(500, metav1.StatusReasonInternalError, "", "etcd"), Errored},
		"a PDB with too many listed": {answer(403, metav1.StatusReasonForbidden, policyv1.DisruptionBudgetCause, ""), Refused},
		"a terminating namespace":    {answer(403, metav1.StatusReasonForbidden, corev1.NamespaceTerminatingCause, ""), Errored},
		"gone":                       {answer(404, metav1.StatusReasonNotFound, "", ""), Gone},
		"replaced":                   {answer(409, metav1.StatusReasonConflict, "", ""), Gone},
		"no answer":                  {errors.New("connection reset"), Errored},
	} {
		c := fake.NewClientBuilder().WithInterceptorFuncs(interceptor.Funcs{
			SubResourceCreate: func(_ context.Context, _ client.Client, sub string, pod, body client.Object, _ ...client.SubResourceCreateOption) error {
				if preconditions := body.(*policyv1.Eviction).DeleteOptions.Preconditions; sub != "eviction" || pod.GetName() != "x" || *preconditions.UID != "uid" {
					t.Errorf("sent %s for %s with %v", sub, pod.GetName(), preconditions)
				}
				return row.err
			},
		}).Build()
		err := Evict(t.Context(), c, client.ObjectKey{Namespace: "shop", Name: "x"}, metav1.Preconditions{UID: new(types.UID("uid"))})
		if got := Classify(err); got != row.want {
			t.Errorf("%s: got %s, want %s", name, got, row.want)
		}
	}
}

func TestRetriesBackOffForEachPod(t *testing.T) {
	var r Retries
	var waits []time.Duration
	for at := now; len(waits) < 9; at = r.Last("a").At {
		waits = append(waits, r.Record("a", "why", at).At.Sub(at))
	}
	if got := fmt.Sprint(waits); got != "[500ms 1s 2s 4s 8s 16s 32s 1m0s 1m0s]" {
		t.Errorf("waits %s", got)
	}
	later := now.Add(time.Hour)
	wait := r.Record("b", "why", later).At.Sub(later)
	if wait != minRetryDelay || r.Last("a") != (Retry{}) {
		t.Errorf("another pod waits %v, and the first still has %+v", wait, r.Last("a"))
	}
}

func TestASurveyChecksLivePods(t *testing.T) {
	const critical = "spec: {priorityClassName: system-node-critical}"
	const protected = `metadata: {annotations: {ebbtide.dev/do-not-disrupt: "true"}}`
	const returned = "spec: {tolerations: [{operator: Exists}]}"
	const boundByOwner = `metadata: {managedFields: [{manager: operator, operation: Update, apiVersion: v1, fieldsType: FieldsV1, fieldsV1: {"f:spec": {"f:nodeName": {}}}}]}`
	const handedOver = `metadata: {annotations: {ebbtide.dev/hand-over: "true"}}`
	const longhorn = "metadata: {labels: {longhorn.io/component: instance-manager}}"
	for name, row := range map[string]struct {
		pods []string
		pdb  bool
		want string
	}{
		"ordinary pods before critical ones":      {[]string{critical, "", ""}, false, "[1 2] of 3, 0 refusals"},
		"critical ones wait for a slow one":       {[]string{critical, "metadata: {finalizers: [a/b], deletionTimestamp: \"2027-01-04T10:00:30Z\"}"}, false, "[1] of 2, 0 refusals"},
		"a protected pod that no cache has":       {[]string{protected}, false, "[0] of 1, 1 refusals"},
		"another node's, finished, our hook":      {[]string{"spec: {nodeName: b}", "status: {phase: Failed}", "metadata: {labels: {ebbtide.dev/rotation: r}}"}, false, "[] of 0, 0 refusals"},
		"one that came back is not evicted again": {[]string{returned}, false, "[] of 0, 0 refusals"},
		"nor is one whose owner put it there":     {[]string{boundByOwner}, false, "[] of 0, 0 refusals"},
		"a pod that is handed over is first":      {[]string{"", handedOver}, false, "[1] of 2, 0 refusals"},
		"Longhorn's is last":                      {[]string{longhorn, critical}, false, "[1] of 2, 0 refusals"},
		"unless it has a PDB, which stops us":     {[]string{returned}, true, "[0] of 1, 1 refusals"},
	} {
		live := fake.NewClientBuilder().WithReturnManagedFields().WithIndex(&corev1.Pod{}, "spec.nodeName", func(o client.Object) []string { return []string{o.(*corev1.Pod).Spec.NodeName} })
		for i, layer := range row.pods {
			live.WithObjects(parsed(t, &corev1.Pod{}, fmt.Sprintf(`metadata: {name: "%d", ownerReferences: [{kind: ReplicaSet, uid: web, controller: true}]}, spec: {nodeName: a}`, i), layer))
		}
		s := snapshot.New(now)
		if row.pdb {
			s.Put(parsed(t, &policyv1.PodDisruptionBudget{}, "spec: {selector: {}}"), now)
		}
		survey, err := listAndSurvey(t.Context(), live.Build(), view{s}, Target{
			Rotation: parsed(t, &v1alpha1.NodeRotation{}, `metadata: {name: r}, status: {pods: [{uid: evicted, workload: web}]}`),
			Node:     &snapshot.Node{Name: "a"},
			Policy:   policy.CompileNodePolicy(&v1alpha1.NodeRotationPolicy{}),
		}, now)
		if err != nil {
			t.Fatal(err)
		}
		var first []string
		for _, pod := range FirstGroup(survey.Pods) {
			first = append(first, pod.Object.Name)
		}
		if got := fmt.Sprintf("%v of %d, %d refusals", first, len(survey.Pods), len(survey.Refusals)); got != row.want {
			t.Errorf("%s: got %s, want %s", name, got, row.want)
		}
	}
}

func TestOnlyTheVolumesOfMovedPodsAreWaitedFor(t *testing.T) {
	s := snapshot.New(now)
	s.Put(parsed(t, &corev1.PersistentVolume{}, "metadata: {name: agents}, spec: {claimRef: {name: data}}"), now)
	s.Attachments = map[string]snapshot.Attachment{"1": {Node: "a", Volume: "agents"}, "2": {Node: "a", Volume: "moved"}, "3": {Node: "b", Volume: "other"}, "4": {Node: "a", Volume: "stray"}}
	agent := parsed(t, &corev1.Pod{}, "metadata: {name: agent, ownerReferences: [{kind: DaemonSet, controller: true}]}, spec: {volumes: [{persistentVolumeClaim: {claimName: data}}]}")
	live := fake.NewClientBuilder().WithObjects(agent).WithIndex(agent, "spec.nodeName", func(client.Object) []string { return []string{"a"} }).Build()
	target := Target{Rotation: parsed(t, &v1alpha1.NodeRotation{}, "metadata: {name: r}, status: {pods: [{volumes: [moved, agents, other]}]}"), Node: &snapshot.Node{Name: "a"}, Policy: &policy.NodePolicy{}}
	if survey, err := listAndSurvey(t.Context(), live, view{s}, target, now); err != nil || !slices.Equal(survey.Attached, []string{"moved"}) {
		t.Errorf("got %+v, %v", survey, err)
	}
}

func TestARotationRestartsADeploymentOnce(t *testing.T) {
	deployment := parsed(t, &appsv1.Deployment{}, "metadata: {namespace: shop, name: site, uid: site}")
	c := fake.NewClientBuilder().WithObjects(deployment).Build()
	s := snapshot.New(now)
	s.Put(deployment, now)
	s.Workloads["web"] = snapshot.Workload{Kind: "ReplicaSet", Controller: snapshot.Owner{UID: "site"}}
	pod := &snapshot.Pod{Shape: &snapshot.Shape{Namespace: "shop", Owner: snapshot.Owner{UID: "web"}}}
	for i, step := range []struct {
		rotation time.Time
		begun    bool
	}{{now, false}, {now, true}, {now.Add(time.Hour), false}} {
		rollout, err := FindRollout(t.Context(), c, view{s}, pod, step.rotation)
		if err != nil || rollout.Begun() != step.begun {
			t.Fatalf("step %d: want begun %t, got %+v, %v", i, step.begun, rollout, err)
		}
		if err := rollout.Begin(t.Context(), c); err != nil {
			t.Fatal(err)
		}
	}
}

func TestATerminatingPodIsTimedByTheServersClock(t *testing.T) {
	for name, row := range map[string]struct {
		serverAhead, pastDeadline time.Duration
		waitedFor                 bool
	}{
		"in time, with our clock ahead": {-time.Hour, 0, true},
		"stuck, with our clock behind":  {time.Hour, 2 * time.Minute, false},
	} {
		serverNow := now.Add(row.serverAhead)
		pod := parsed(t, &corev1.Pod{}, "metadata: {name: x, finalizers: [a/b]}")
		pod.DeletionTimestamp = new(metav1.NewTime(serverNow.Add(-row.pastDeadline)))
		live := fake.NewClientBuilder().WithObjects(pod).WithIndex(pod, "spec.nodeName", func(client.Object) []string { return []string{"a"} }).Build()
		rotation := parsed(t, &v1alpha1.NodeRotation{}, "metadata: {name: r}")
		rotation.CreationTimestamp = metav1.NewTime(serverNow)
		rotation.Status.StartedAt = new(metav1.NewTime(now))
		survey, err := listAndSurvey(t.Context(), live, view{snapshot.New(now)}, Target{Rotation: rotation, Node: &snapshot.Node{Name: "a"}, Policy: &policy.NodePolicy{}}, now)
		if err != nil || (len(survey.Pods) == 1) != row.waitedFor {
			t.Errorf("%s: got %+v, %v", name, survey, err)
		}
	}
}

func listAndSurvey(ctx context.Context, c client.Reader, view snapshot.Reader, target Target, now time.Time) (*Survey, error) {
	list, err := ListPods(ctx, c, target.Node.Name)
	if err != nil {
		return nil, err
	}
	return SurveyNode(list, view, target, now), nil
}
