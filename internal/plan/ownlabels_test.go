package plan_test

import (
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

// The pods in these tests have the same label keys, and differ only in values that are their own.

func isPodNamed(name string) string {
	return "{matchLabels: {statefulset.kubernetes.io/pod-name: " + name + "}}"
}

// aMember is a pod of the StatefulSet db, with a claim of its own.
func aMember(index, node string, layers ...string) *corev1.Pod {
	name := "db-" + index
	return aPod(name, node, append([]string{
		controlledBy("StatefulSet", "db"),
		labelledWith(`statefulset.kubernetes.io/pod-name: ` + name + `, apps.kubernetes.io/pod-index: "` + index + `"`),
		"spec: {volumes: [{persistentVolumeClaim: {claimName: data-" + name + "}}]}",
	}, layers...)...)
}

func TestASelectorOnAPodsOwnLabelHoldsThatPodsNodeAlone(t *testing.T) {
	scene := given{
		aPolicy("p", "budget: {maxConcurrent: 9}"), aNode("a", 42), aNode("b", 41), aNode("c", 40),
		aMember("0", "a"), aMember("1", "b"), aMember("10", "c"),
	}
	fullPDB := func(selector string) given {
		pdb := aPDB("db", 0, "spec: {selector: null}", "spec: {selector: "+selector+"}")
		return scene.and(pdb)
	}
	handOver := aPolicy("p", "budget: {maxConcurrent: 9}, drain: {handOver: {enabled: true, pods: "+isPodNamed("db-1")+"}}")
	outcomeRows{
		"a PDB on its name": {fullPDB(isPodNamed("db-1")), "a:starts b:PodDisruptionBudget c:starts"},
		"a PDB on every index but one": {
			fullPDB(`{matchExpressions: [{key: apps.kubernetes.io/pod-index, operator: NotIn, values: ["1"]}]}`),
			"a:PodDisruptionBudget b:starts c:PodDisruptionBudget",
		},
		"a second PDB on its name": {fullPDB(isPodNamed("db-0")).and(aPDB("web", 9)), "a:MultiplePDBs b:starts c:starts"},
		"a hand-over":              {scene.and(aPDB("web", 0), handOver), "a:PodDisruptionBudget b:starts c:PodDisruptionBudget"},
		"after its label has changed": {
			fullPDB("{matchLabels: {role: leader}}").and(
				aMember("0", "a", labelledWith("role: leader")), aMember("1", "b", labelledWith("role: follower")),
				aMember("0", "a", labelledWith("role: follower")), aMember("1", "b", labelledWith("role: leader"))),
			"a:starts b:PodDisruptionBudget c:starts",
		},
	}.check(t)
}

func TestPlacementRulesTellSiblingsApart(t *testing.T) {
	// Node a is empty but for db-0, which can only move in with db-1.
	scene := func(rule string) given {
		ignores := anEmptyPolicy("empty: {ignorePods: " + isPodNamed("db-0") + "}")
		return given{ignores, aNode("a", 1), aNode("b", 1), aMember("0", "a", rule), aMember("1", "b")}
	}
	avoids := func(name string) string {
		return `spec: {affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [
			{topologyKey: kubernetes.io/hostname, labelSelector: ` + isPodNamed(name) + "}]}}}"
	}
	spreadsWith := func(name string) string {
		return `spec: {topologySpreadConstraints: [
			{topologyKey: kubernetes.io/hostname, whenUnsatisfiable: DoNotSchedule, labelSelector: ` + isPodNamed(name) + "}]}"
	}
	outcomeRows{
		"it avoids that sibling":   {scene(avoids("db-1")), "a:NoRoom"},
		"it avoids another":        {scene(avoids("db-2")), "a:starts"},
		"that sibling avoids it":   {scene("").and(aMember("1", "b", avoids("db-0"))), "a:NoRoom"},
		"it spreads with that one": {scene(spreadsWith("db-1")), "a:NoRoom"},
		"it spreads with another":  {scene(spreadsWith("db-2")), "a:starts"},
	}.check(t)
}

func TestACleanupPolicyCanSelectOneJob(t *testing.T) {
	var jobs given
	for _, name := range []string{"report-1", "report-10"} {
		job := &batchv1.Job{Status: batchv1.JobStatus{Conditions: []batchv1.JobCondition{{Type: batchv1.JobFailed, Status: corev1.ConditionTrue}}}}
		job.UID = types.UID(name)
		labels := labelledWith("job-name: " + name + ", controller-uid: " + name)
		jobs = jobs.and(job, aFailedPod(name, 2*time.Hour, controlledBy("Job", name), labels))
	}
	selecting := func(selector string) given {
		return jobs.and(aCleanup("c", "ownerKinds: [Job], podSelector: "+selector))
	}
	outcomeRows{
		"by its name":      {selecting("{matchLabels: {job-name: report-1}}"), "c[report-1:goes]"},
		"or all but that":  {selecting("{matchExpressions: [{key: controller-uid, operator: NotIn, values: [report-1]}]}"), "c[report-10:goes]"},
		"by no other name": {selecting("{matchLabels: {job-name: report}}"), ""},
	}.checkPods(t)
}
