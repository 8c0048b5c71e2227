package cluster

import (
	"context"
	_ "embed"
)

// Pod annotations that steer KWOK. Durations are Go durations, and count from
// the last change to the pod.
const (
	// Unmanaged, with any value, leaves the pod's status to the test. Its deletion still completes.
	Unmanaged = "test.ebbtide.dev/unmanaged"
	// StartAfter is how long a scheduled pod takes to become Ready.
	StartAfter = "test.ebbtide.dev/start-after"
	// StopAfter is how long a deleted pod takes to go, whatever its grace period, unless that is 0.
	StopAfter = "test.ebbtide.dev/stop-after"
	// RunFor makes the pod finish after that long. It can be added to a running pod.
	RunFor = "test.ebbtide.dev/run-for"
	// Exit is how a pod with RunFor finishes: "Succeeded" (the default), "Failed", or an exit code.
	Exit = "test.ebbtide.dev/exit"
)

//go:embed stages.yaml
var stages []byte

func (c *Cluster) startKWOK(context.Context) error {
	const file = "stages.yaml"
	if err := c.write(file, stages); err != nil {
		return err
	}
	// KWOK_WORKDIR keeps the user's own KWOK settings out.
	_, err := c.runProgram("kwok", []string{"KWOK_WORKDIR=" + c.path("kwok")},
		"--kubeconfig="+c.kubeconfigOf("kwok"), "--config="+c.path(file), "--manage-all-nodes")
	return err
}
