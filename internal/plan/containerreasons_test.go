package plan_test

import (
	"strings"
	"testing"
	"time"
)

func TestWhichPodsContainerReasonsCover(t *testing.T) {
	const (
		sidecar = "spec: {initContainers: [{name: c, restartPolicy: Always}]}"
		evicted = "status: {reason: Evicted}"
		goes    = "c[x:goes]"
	)
	statuses := func(field string, reasons []string) string {
		var each []string
		for _, reason := range reasons {
			each = append(each, "{name: c, state: {terminated: {reason: "+reason+"}}}")
		}
		return "status: {" + field + ": [" + strings.Join(each, ", ") + "]}"
	}
	main := func(reasons ...string) string { return statuses("containerStatuses", reasons) }
	init := func(reasons ...string) string { return statuses("initContainerStatuses", reasons) }
	notStarted := "status: {containerStatuses: [{state: {terminated: null, waiting: {reason: PodInitializing}}}]}"
	pod := func(spec string, layers ...string) given {
		return given{aCleanup("c", "ttlAfterFinished: 0s", spec), aFailedPod("x", time.Hour, layers...)}
	}
	outcomeRows{
		"that reason":                          {pod("containerReasons: [OOMKilled]", main("OOMKilled")), goes},
		"another":                              {pod("containerReasons: [OOMKilled]", main("Error")), ""},
		"any of the containers":                {pod("containerReasons: [OOMKilled]", main("Error", "OOMKilled")), goes},
		"an exit code with no reason":          {pod("containerReasons: ['ExitCode:3']", main(`"", exitCode: 3`)), goes},
		"all completed":                        {pod("containerReasons: [Completed]", main("Completed", "Completed")), goes},
		"only one completed":                   {pod("containerReasons: [Completed]", main("Completed", "Error")), ""},
		"only an init container completed":     {pod("containerReasons: [Completed]", init("Completed"), main("Error")), ""},
		"an init container, as kubectl has it": {pod("containerReasons: ['Init:Error']", init("Error"), notStarted), goes},
		"an init container, by the bare word":  {pod("containerReasons: [OOMKilled]", init("OOMKilled"), notStarted), goes},
		"Init: is not for a main container":    {pod("containerReasons: ['Init:Error']", main("Error")), ""},
		"a container that never ran":           {pod("containerReasons: [ContainerStatusUnknown]", init("Error"), main("ContainerStatusUnknown")), ""},
		"a sidecar that ran out of memory":     {pod("containerReasons: [OOMKilled]", sidecar, init("OOMKilled"), main("Error")), goes},
		"a sidecar that failed to start":       {pod("containerReasons: ['Init:Error']", sidecar, init("Error"), notStarted), goes},
		"a sidecar that was stopped":           {pod("containerReasons: [Error]", sidecar, init("Error"), main("Completed")), ""},
		"leaves its pod completed":             {pod("containerReasons: [Completed]", sidecar, init("Error"), main("Completed")), goes},
		"never by reasons":                     {pod("reasons: [OOMKilled]", main("OOMKilled")), ""},
		"never the pod's own reason":           {pod("containerReasons: [Evicted]", evicted), ""},
		"with both, the pod's":                 {pod("reasons: [Evicted], containerReasons: [OOMKilled]", evicted), goes},
		"with both, a container's":             {pod("reasons: [Evicted], containerReasons: [OOMKilled]", main("OOMKilled")), goes},
		"with both, neither":                   {pod("reasons: [Evicted], containerReasons: [OOMKilled]", main("Error")), ""},
		"phases still applies":                 {pod("phases: [Succeeded], containerReasons: [Error]", main("Error")), ""},
	}.checkPods(t)
}
