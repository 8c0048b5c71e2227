package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
	"github.com/ebbtide-dev/ebbtide/internal/report"
	"github.com/ebbtide-dev/ebbtide/internal/report/condition"
	"github.com/ebbtide-dev/ebbtide/internal/state/snapshot"
)

// rotateRequest names nodes, or else has a selector.
type rotateRequest struct {
	names    []string
	selector labels.Selector
	now      bool
	reason   string
}

func newRotateCommand(e *env) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "rotate NODE...",
		Short: "Make nodes due now",
		Long: `Set ` + v1alpha1.AnnotationRotate + ` on the nodes, and say what each then waits for.
A node may be cordoned or NotReady. If any node cannot be rotated, none is changed.

With --now, the nodes wait for no window or freeze, and their rotations are recorded as forced.
Pauses, PodDisruptionBudgets, gates and budgets always apply.`,
		Example: `  # Replace two nodes in the next window
  ebbtide rotate worker-3 worker-7

  # Replace a pool's nodes at once, within its budget
  ebbtide rotate -l pool=edge --now --reason CVE-2027-1234

  # Take one back
  kubectl annotate node worker-7 ` + v1alpha1.AnnotationRotate + `- ` + v1alpha1.AnnotationRotateReason + `-`,
		ValidArgsFunction: e.completeNames(nodeKind),
	}
	var request rotateRequest
	flags := cmd.Flags()
	selector := flags.StringP("selector", "l", "", "Take the nodes that have these labels, such as pool=edge, in place of names")
	flags.BoolVar(&request.now, "now", false, "Wait for no window or freeze (needs --reason)")
	flags.StringVar(&request.reason, "reason", "", "Why, for the record of each rotation")
	format := addOutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := request.complete(args, *selector); err != nil {
			return err
		}
		nodes, err := e.rotate(cmd.Context(), request)
		if len(nodes) > 0 {
			err = errors.Join(err, show(e, *format, nodes, renderRotate))
		}
		return err
	}
	return cmd
}

func (r *rotateRequest) complete(args []string, selector string) (err error) {
	for _, arg := range args {
		if name := strings.TrimPrefix(arg, "node/"); !slices.Contains(r.names, name) {
			r.names = append(r.names, name)
		}
	}
	r.reason = condition.Clip(strings.TrimSpace(r.reason))
	r.selector, err = labels.Parse(selector)
	switch {
	case err != nil:
		return fmt.Errorf("--selector: %w", err)
	case len(r.names) == 0 && r.selector.Empty():
		return errors.New("name at least one node, or select some with -l")
	case len(r.names) > 0 && !r.selector.Empty():
		return errors.New("name nodes or select them with -l, and not both")
	case r.now && r.reason == "":
		return errors.New("--now needs --reason: say why the windows and freezes are set aside")
	}
	return nil
}

// nodes gives the names that were asked for. A selector leaves out the control plane, as a policy's does.
func (r *rotateRequest) nodes(s *snapshot.Snapshot) ([]string, error) {
	if len(r.names) > 0 {
		return r.names, nil
	}
	var names []string
	for _, node := range s.Nodes {
		if !node.ControlPlane && r.selector.Matches(node.Labels) {
			names = append(names, node.Name)
		}
	}
	if len(names) == 0 {
		return nil, fmt.Errorf("no node outside the control plane matches %s", r.selector)
	}
	slices.Sort(names)
	return names, nil
}

// rotate makes the nodes due, and returns the explanation of each one that it changed.
func (e *env) rotate(ctx context.Context, request rotateRequest) (nodes []*report.Node, err error) {
	c, err := e.client()
	if err != nil {
		return nil, err
	}
	s, err := e.snapshot(ctx)
	if err != nil {
		return nil, err
	}
	names, err := request.nodes(s)
	if err != nil {
		return nil, err
	}
	before := report.New(s, e.now())
	for _, name := range names {
		if reason := before.CannotRotate(name); reason != "" {
			err = errors.Join(err, fmt.Errorf("node %s: %s", name, reason))
		}
	}
	if err != nil {
		return nil, fmt.Errorf("%w; nothing was changed", err)
	}
	var done []string
	for _, name := range names {
		node, patchErr := request.annotate(ctx, c, s.Nodes[name])
		if patchErr != nil {
			err = fmt.Errorf("node %s, and any named after it, was not changed: %w", name, patchErr)
			break
		}
		s.Put(node, e.now())
		done = append(done, name)
	}
	after := report.New(s, e.now())
	for _, name := range done {
		nodes = append(nodes, after.Node(name))
	}
	e.warnIfStopped(ctx, s.Ledger)
	return nodes, err
}

// annotate gives the node as it then is. An ordinary request leaves an earlier one with --now as it is.
func (r *rotateRequest) annotate(ctx context.Context, c client.Client, record *snapshot.Node) (*corev1.Node, error) {
	// Going from this to node removes an earlier request's reason, unless there is a new one.
	before := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: record.Name, Annotations: map[string]string{v1alpha1.AnnotationRotateReason: ""}}}
	// The UID keeps the annotations off a new node of the same name.
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: record.Name, UID: record.UID}}
	switch {
	case r.now:
		node.Annotations = map[string]string{v1alpha1.AnnotationRotate: v1alpha1.RotateNow}
	case record.RotateNow:
		return node, c.Get(ctx, client.ObjectKeyFromObject(node), node)
	default:
		node.Annotations = map[string]string{v1alpha1.AnnotationRotate: "true"}
	}
	if r.reason != "" {
		node.Annotations[v1alpha1.AnnotationRotateReason] = r.reason
	}
	return node, c.Patch(ctx, node, client.MergeFrom(before))
}

func renderRotate(p *page, nodes []*report.Node) {
	for _, n := range nodes {
		p.line("node/", n.Name, " ", nodeStates[n.State])
		p.blockers("  ", n.Blockers)
		if n.State == report.Ready {
			for _, note := range n.Notes {
				p.line("  note: ", note)
			}
		}
	}
}
