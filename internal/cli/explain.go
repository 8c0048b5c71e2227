package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ebbtide-dev/ebbtide/internal/plan/nodeplan"
	"github.com/ebbtide-dev/ebbtide/internal/report"
)

const (
	nodeKind = "Node"
	podKind  = "Pod"
)

var explainable = map[string]string{"node": nodeKind, "nodes": nodeKind, "no": nodeKind, "pod": podKind, "pods": podKind, "po": podKind}

func newExplainCommand(e *env) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "explain node/NAME | pod/NAME",
		Short: "Say why a node or a pod waits, and what would clear each reason",
		Long: `For a node: who owns it, when it is due, and everything that holds it.
For a pod: each clean-up policy's verdict, and whether it holds its node's rotation.

It runs the controller's own planner, so it also works while the controller is down.`,
		Example: `  # Why is this node still here?
  ebbtide explain node/worker-7

  # Why has this pod not been cleaned up?
  ebbtide explain pod/report-28471-x7k2p -n shop`,
		ValidArgsFunction: e.completeNodeOrPod,
	}
	files := addFileFlag(cmd, dumpUsage)
	format := addOutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		word, name, _ := strings.Cut(strings.Join(args, "/"), "/")
		kind := explainable[strings.ToLower(word)]
		if kind == "" || name == "" || len(args) > 2 {
			return errors.New("name one node or pod, as node/NAME or pod/NAME")
		}
		return e.explain(cmd.Context(), kind, name, *files, *format)
	}
	return cmd
}

func (e *env) explain(ctx context.Context, kind, name string, files []string, format string) error {
	s, err := e.clusterOrDump(ctx, files)
	if err != nil {
		return err
	}
	fleet := report.New(s, e.now())
	if len(files) == 0 {
		e.warnIfStopped(ctx, s.Ledger)
	}
	if kind == nodeKind {
		if node := fleet.Node(name); node != nil {
			return show(e, format, node, renderNode)
		}
		return fmt.Errorf("there is no node %s", name)
	}
	// Blockers name a pod as NAMESPACE/NAME, which people then paste.
	namespace, podName, qualified := strings.Cut(name, "/")
	if !qualified {
		namespace = e.namespace()
		podName = name
	}
	if pod := fleet.Pod(namespace, podName); pod != nil {
		return show(e, format, pod, renderPod)
	}
	return fmt.Errorf("there is no pod %s in namespace %s: choose another with -n", podName, namespace)
}

var nodeStates = map[report.State]string{
	report.ControlPlane: "is in the control plane, and is never rotated",
	report.Unmanaged:    "is not rotated: no policy owns it",
	report.NotDue:       "is not due",
	report.Waiting:      "is due, and waits",
	report.Ready:        "is due, and may start now",
	report.Rotating:     "is being rotated",
}

func renderNode(p *page, n *report.Node) {
	p.line("node/", n.Name, " ", nodeStates[n.State])
	p.table(p.nodeFacts(n))
	if len(n.Blockers) > 0 {
		p.line()
		if n.State == report.NotDue {
			p.line("If it were due, it would wait for:")
		} else {
			p.line("Waits for:")
		}
		p.blockers("  ", n.Blockers)
	}
	if n.State == report.ControlPlane {
		return
	}
	p.startFirst(n.StartFirst)
	p.line()
	if len(n.Policies) == 0 {
		p.line("No NodeRotationPolicy selects it: check its labels against their nodeSelector.")
		return
	}
	p.line("Policies that match:")
	var rows [][]string
	for _, m := range n.Policies {
		rows = append(rows, []string{"  " + m.Name, m.Message})
	}
	p.table(rows)
	for i, note := range n.Notes {
		if i == 0 {
			p.line()
		}
		p.line("Note: ", note)
	}
}

func (p *page) startFirst(summary *report.StartFirst) {
	if summary == nil || summary.Total() == 0 {
		return
	}
	p.line()
	p.line(fmt.Sprintf("Successors start first for %d of %s.", summary.Pods, report.Count(summary.Total(), "pod")))
	var rows [][]string
	for _, other := range summary.Others {
		rows = append(rows, []string{"  Not for " + other.Workload + ":", other.Why})
	}
	p.table(rows)
}

func (p *page) nodeFacts(n *report.Node) (rows [][]string) {
	add := func(label, text string) { rows = append(rows, []string{"  " + label, text}) }
	if !n.AgeFrom.IsZero() {
		add("Age from:", p.timestamp(n.AgeFrom))
	}
	by := "by " + nodeplan.SettingOf(n.Trigger) + ", under policy " + n.Policy
	switch {
	case n.Policy != "" && n.DueAt.IsZero():
		add("Due:", by)
	case n.Policy != "":
		add("Due:", p.timestamp(n.DueAt)+" "+by)
	case n.State == report.NotDue:
		add("Due:", "at no set time")
	}
	if n.RotateNow {
		add("Forced:", "a person has set its windows and freezes aside, with rotate --now")
	}
	for _, signal := range n.Signals {
		add("Signal "+signal.Name+":", p.signal(signal))
	}
	if n.Held {
		add("Held:", "holdAutoscalers keeps the autoscalers off it, which doesn't hold Ebbtide")
	}
	if !n.EmptySince.IsZero() {
		add("Empty since:", p.timestamp(n.EmptySince))
	}
	if !n.KarpenterDeadline.IsZero() {
		add("Warning:", "Karpenter expires it at "+p.timestamp(n.KarpenterDeadline)+", before its rotation could end")
	}
	if r := n.Rotation; r != nil {
		add("Rotation:", r.Name)
		add("Phase:", strings.TrimSuffix(string(r.Phase)+": "+r.Message, ": "))
	}
	return rows
}

func (p *page) signal(signal report.Signal) string {
	text := signal.Message
	if signal.Unknown {
		text = "unknown, since " + text
	}
	if !signal.Since.IsZero() {
		text += ", since " + p.timestamp(signal.Since)
	}
	if !signal.ForcedFrom.IsZero() {
		text += "; hardExpiry.overrides apply from " + p.timestamp(signal.ForcedFrom)
	}
	return text
}

var drainActions = map[string]string{
	"Leave":   "a drain leaves it to end with the node",
	"Outwait": "a drain waits for it to terminate",
	"Evict":   "a drain evicts it",
	"Restart": "a drain rolls its Deployment, so the new pod is Ready first",

	"StartFirst": "a drain evicts it once its successor is Ready on another node",
}

func renderPod(p *page, pod *report.Pod) {
	if pod.FinishedAt.IsZero() {
		p.line("pod ", pod.Namespace, "/", pod.Name, " is ", pod.Phase)
	} else {
		p.line("pod ", pod.Namespace, "/", pod.Name, " ", pod.Phase, " at ", p.timestamp(pod.FinishedAt))
	}
	p.line()
	p.line("Clean-up:")
	if len(pod.Cleanup) == 0 {
		p.line("  no policy covers its namespace")
	}
	for _, c := range pod.Cleanup {
		p.line("  ", c.Policy, ": ", p.cleanup(c))
		p.blockers("    ", c.Blockers)
	}
	node := pod.Node
	if node == nil {
		return
	}
	p.line()
	p.line("Its node ", node.Name, " ", nodeStates[node.State], ".")
	switch {
	case node.Drain == "":
	case len(node.Blockers) == 0 && node.HandOver:
		p.line("  The pod does not hold it: a drain asks for its eviction, and waits for its operator to move it.")
	case len(node.Blockers) == 0:
		p.line("  The pod does not hold it: ", drainActions[node.Drain], ".")
	case node.Drain == "Await":
		p.line("  A rotation cordons the node, and waits for the pod to finish:")
	case node.State == report.NotDue:
		p.line("  The pod would hold it:")
	default:
		p.line("  The pod holds it:")
	}
	p.blockers("    ", node.Blockers)
	if node.WhyNotStartFirst != "" {
		p.line("  Its successor does not start first: ", node.WhyNotStartFirst, ".")
	}
}

func (p *page) cleanup(c report.Cleanup) string {
	due := "due"
	if !c.DueAt.IsZero() && !c.DueAt.After(p.now) {
		due += " since " + p.timestamp(c.DueAt)
	}
	switch c.State {
	case report.Unmanaged:
		return "leaves it out: " + c.Message
	case report.Exempt:
		return "keeps it: " + c.Message
	case report.NotDue:
		return "due at " + p.timestamp(c.DueAt)
	case report.Waiting:
		return due + ", and waits for:"
	}
	return due + ", and may go now"
}
