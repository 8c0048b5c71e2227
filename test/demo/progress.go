package main

import (
	"context"
	"fmt"
	"io"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
	"github.com/ebbtide-dev/ebbtide/internal/state/snapshot"
	"github.com/ebbtide-dev/ebbtide/test/cluster"
)

// progress prints what happens in the cluster. It has watches of its own, so it doesn't rely on what the controller reports.
type progress struct {
	out   io.Writer
	began time.Time

	printing sync.Mutex

	mu         sync.Mutex
	counts     counts
	windowOpen bool
	nodeStates map[string]nodeState
	readyPods  map[string]bool
}

// counts are of nodes in the first line, and of pods in the others.
type counts struct {
	cordoned, mostCordoned, removed, joined int
	cleaned                                 int
	web, checkout                           readiness
}

// readiness is how many of a workload's pods are Ready, and the fewest that have been since it was whole.
type readiness struct{ wanted, ready, fewest int }

type nodeState int

const (
	nodeUnseen nodeState = iota
	nodeInService
	nodeCordoned
	nodeGone
)

func newProgress(out io.Writer) *progress {
	return &progress{
		out:        out,
		began:      time.Now(),
		counts:     counts{web: readiness{wanted: replicas, fewest: replicas}, checkout: readiness{wanted: 1, fewest: 1}},
		nodeStates: map[string]nodeState{},
		readyPods:  map[string]bool{},
	}
}

func (p *progress) print(text string) {
	p.printing.Lock()
	defer p.printing.Unlock()
	_, _ = fmt.Fprintln(p.out, text)
}

func (p *progress) printHeading(title string) { p.print("\n== " + title) }

func (p *progress) printEvent(line string) {
	elapsed := int(time.Since(p.began).Seconds())
	p.print(fmt.Sprintf("%d:%02d  %s", elapsed/60, elapsed%60, line))
}

func (p *progress) currentCounts() counts {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.counts
}

// watch records and prints changes until ctx ends.
func (p *progress) watch(ctx context.Context, c client.WithWatch) error {
	// Creation times are whole seconds, so only a node from after the next one is surely new.
	newAfter := time.Now().Truncate(time.Second).Add(time.Second)
	for _, list := range []client.ObjectList{&corev1.NodeList{}, &corev1.PodList{}, &v1alpha1.MaintenanceWindowList{}} {
		watcher, err := c.Watch(ctx, list)
		if err != nil {
			return err
		}
		go func() {
			for event := range watcher.ResultChan() {
				p.record(event, newAfter)
			}
		}()
	}
	return nil
}

func (p *progress) record(event watch.Event, newAfter time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	gone := event.Type == watch.Deleted
	switch object := event.Object.(type) {
	case *v1alpha1.MaintenanceWindow:
		if object.Status.Open && !p.windowOpen {
			p.windowOpen = true
			p.printEvent("window " + object.Name + " has opened")
		}
	case *corev1.Node:
		p.recordNode(object, gone, object.CreationTimestamp.After(newAfter))
	case *corev1.Pod:
		p.recordPod(object, gone)
	}
}

func (p *progress) recordNode(node *corev1.Node, gone, isNew bool) {
	state := nodeInService
	switch {
	case gone:
		state = nodeGone
	case node.Spec.Unschedulable:
		state = nodeCordoned
	case !cluster.NodeReady(node):
		return
	}
	old := p.nodeStates[node.Name]
	if old == state {
		return
	}
	p.nodeStates[node.Name] = state
	if old == nodeCordoned {
		p.counts.cordoned--
	}
	switch {
	case state == nodeGone:
		p.counts.removed++
		p.printEvent(node.Name + " is drained and removed")
	case state == nodeCordoned:
		p.counts.cordoned++
		p.counts.mostCordoned = max(p.counts.mostCordoned, p.counts.cordoned)
		p.printEvent(node.Name + " is cordoned")
	case old == nodeCordoned:
		p.printEvent(node.Name + " is handed back")
	case isNew:
		p.counts.joined++
		p.printEvent(node.Name + " has joined in its place")
	}
}

func (p *progress) recordPod(pod *corev1.Pod, gone bool) {
	if pod.Status.Reason == "Evicted" {
		if gone {
			p.counts.cleaned++
			p.printEvent(fmt.Sprintf("  evicted pod %s is cleaned (%d of %d)", pod.Name, p.counts.cleaned, evictedPods))
		}
		return
	}
	ready := !gone && snapshot.NewPod(pod, time.Now()).Ready
	wasReady := p.readyPods[pod.Name]
	p.readyPods[pod.Name] = ready
	app := &p.counts.web
	if pod.Labels["app"] == "checkout" {
		app = &p.counts.checkout
	}
	switch {
	case ready && !wasReady:
		app.ready++
		if app.ready > app.wanted {
			p.printEvent(fmt.Sprintf("  successor %s is Ready on %s", pod.Name, pod.Spec.NodeName))
		}
	case wasReady && !ready:
		app.ready--
		app.fewest = min(app.fewest, app.ready)
		p.printEvent(fmt.Sprintf("  pod %s stops on %s; %d Ready, %d wanted", pod.Name, pod.Spec.NodeName, app.ready, app.wanted))
	}
}
