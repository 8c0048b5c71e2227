// Package retire has the ways to end a drained node. Each is one function that looks at the outside
// system, says how far the retirement has come, and offers the request that would begin it.
package retire

import (
	"context"
	"fmt"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
	"github.com/ebbtide-dev/ebbtide/internal/jobs"
	"github.com/ebbtide-dev/ebbtide/internal/marks"
	"github.com/ebbtide-dev/ebbtide/internal/policy"
	"github.com/ebbtide-dev/ebbtide/internal/snapshot"
)

// State is how far a retirement has come.
type State int

// The states.
const (
	Unfit      State = iota // the method cannot end this node
	NotBegun                // Begin would begin it
	Recallable              // asked for, in a way that can be taken back
	Underway                // begun, for good
	Done                    // our part has ended, and the node should now go or reboot
	Broken                  // our part has failed
)

// Progress is what a method found.
type Progress struct {
	State State
	// Message says what is wrong, or what is being waited for.
	Message string
	// Begin makes the one destructive request. It is set for NotBegun.
	Begin func(context.Context) error
	// DrainRules are those of the node's Machine.
	DrainRules []snapshot.DrainRule
}

// Target is a node to retire.
type Target struct {
	Node     *corev1.Node
	Rotation string
	Settings policy.Retire
}

// Retirer reaches the systems that end nodes.
type Retirer struct {
	Client    client.Client
	Namespace string

	mu         sync.Mutex
	management map[string]managementClient
}

// Inspect reads, and changes nothing.
func (r *Retirer) Inspect(ctx context.Context, t Target) (Progress, error) {
	if t.Node.DeletionTimestamp != nil {
		return Progress{State: Underway, Message: "the node is being deleted"}, nil
	}
	switch t.Settings.Method {
	case v1alpha1.RetireKarpenter:
		return r.karpenter(ctx, t)
	case v1alpha1.RetireClusterAPI:
		return r.clusterAPI(ctx, t)
	case v1alpha1.RetireJob:
		return r.job(ctx, t)
	case v1alpha1.RetireExternal:
		return r.external(t), nil
	case v1alpha1.RetireDeleteNode:
		// The resourceVersion makes sure that nobody has uncordoned it since it was read.
		return Progress{State: NotBegun, Message: "deleting the Node", Begin: func(ctx context.Context) error {
			return client.IgnoreNotFound(r.Client.Delete(ctx, t.Node, client.Preconditions{UID: &t.Node.UID, ResourceVersion: &t.Node.ResourceVersion}))
		}}, nil
	}
	return unfit(fmt.Sprintf("retire.method %q is not known", t.Settings.Method)), nil
}

func unfit(message string) Progress { return Progress{State: Unfit, Message: message} }

// deletion is the progress of a method that deletes one object.
func deletion(c client.Client, object *unstructured.Unstructured) Progress {
	what := object.GetKind() + " " + object.GetName()
	if object.GetDeletionTimestamp() != nil {
		return Progress{State: Underway, Message: what + " is being deleted"}
	}
	return Progress{State: NotBegun, Message: "deleting " + what, Begin: func(ctx context.Context) error {
		return client.IgnoreNotFound(c.Delete(ctx, object, client.Preconditions{UID: new(object.GetUID())}))
	}}
}

func (r *Retirer) karpenter(ctx context.Context, t Target) (Progress, error) {
	name := snapshot.NewNode(t.Node).NodeClaim
	if name == "" {
		return unfit("the node has no NodeClaim"), nil
	}
	claim := &unstructured.Unstructured{}
	claim.SetGroupVersionKind(snapshot.NodeClaimKind)
	switch err := r.Client.Get(ctx, client.ObjectKey{Name: name}, claim); {
	case apierrors.IsNotFound(err):
		return unfit("NodeClaim " + name + " does not exist"), nil
	case err != nil:
		return Progress{}, err
	case snapshot.NewNodeClaim(claim).ProviderID != t.Node.Spec.ProviderID:
		return unfit("NodeClaim " + name + " has another provider ID than the node"), nil
	}
	return deletion(r.Client, claim), nil
}

func (r *Retirer) job(ctx context.Context, t Target) (Progress, error) {
	key := client.ObjectKey{Namespace: r.Namespace, Name: jobs.RetireName(t.Rotation)}
	switch outcome, err := jobs.Look(ctx, r.Client, key); {
	case err != nil:
		return Progress{}, err
	case outcome.Failure != "" && !outcome.OnNode:
		return Progress{State: Broken, Message: outcome.Failure}, nil
	case outcome.Finished:
		// A Job on the node fails when the node goes down under it, so its failure proves nothing.
		return Progress{State: Done, Message: fmt.Sprintf("Job %s has ended; waiting for the node to go or to reboot", key)}, nil
	case outcome.Exists:
		return Progress{State: Underway, Message: fmt.Sprintf("Job %s is running", key)}, nil
	case t.Settings.CronJob == "":
		return unfit("Job " + key.String() + " does not exist"), nil
	}
	job, problem, err := jobs.Build(ctx, r.Client, key, t.Settings.CronJob, t.Rotation, t.Node)
	if problem != "" || err != nil {
		return unfit(problem), err
	}
	// It has no owner: deleting the NodeRotation must not kill it half way.
	return Progress{State: NotBegun, Message: "starting Job " + key.String(), Begin: func(ctx context.Context) error {
		return client.IgnoreAlreadyExists(r.Client.Create(ctx, job))
	}}, nil
}

func (r *Retirer) external(t Target) Progress {
	const label = v1alpha1.LabelDrained + "=true"
	if t.Node.Labels[v1alpha1.LabelDrained] == "true" {
		return Progress{State: Recallable, Message: "the node has the label " + label + "; waiting for something to remove or reboot it"}
	}
	return Progress{State: NotBegun, Message: "labelling the node " + label, Begin: func(ctx context.Context) error {
		return marks.LabelDrained(ctx, r.Client, t.Node)
	}}
}
