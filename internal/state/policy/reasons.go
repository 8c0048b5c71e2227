package policy

import (
	"fmt"
	"regexp"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
)

// kubectl shows a pod's own reason and those of its containers in one column, so people take one kind for the other.
// These match the words that Kubernetes and the container runtimes give to only one of the two.
var (
	containerOnlyReason = regexp.MustCompile(`(?i)^(OOMKilled|Error|Completed|StartError|ContainerCannotRun|` +
		`ContainerStatusUnknown|ContainerCreating|CrashLoopBackOff|ImagePullBackOff|ErrImagePull|ErrImageNeverPull|` +
		`InvalidImageName|ImageInspectError|CreateContainerError|CreateContainerConfigError|RunContainerError|` +
		`PostStartHookError|(Init|ExitCode|Signal):.*)$`)
	podOnlyReason = regexp.MustCompile(`(?i)^(Evicted|Preempting|DeadlineExceeded|UnexpectedAdmissionError|` +
		`TopologyAffinityError|NodeAffinity|NodeLost|NodeShutdown|Shutdown|Terminated|OutOf.+)$`)
)

// misplacedReasons warns of each word that is in the list in which it can match nothing.
func misplacedReasons(spec *v1alpha1.PodCleanupRules) Problems {
	var warnings Problems
	warn := func(field string, words []string, misplaced *regexp.Regexp, cure string) {
		for i, word := range words {
			if misplaced.MatchString(word) {
				warnings = append(warnings, Problem{
					Field:   fmt.Sprintf("spec.%s[%d]", field, i),
					Message: word + " matches no pod here, since " + cure,
				})
			}
		}
	}
	warn("reasons", spec.Reasons, containerOnlyReason, "only a container has that reason: move it to containerReasons")
	warn("containerReasons", spec.ContainerReasons, podOnlyReason, "no container has that reason: move it to reasons")
	return warnings
}
