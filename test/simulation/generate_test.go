package simulation

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
)

const (
	labelPool = "pool"
	labelZone = "zone"
	labelApp  = "app"
	// labelOldImage is the signal of dueWhen. New and rebooted nodes lack it.
	labelOldImage = "old-image"
	// lifetime is so long that no node comes due twice in a run.
	lifetime = 720 * time.Hour
	// teamWindow is for pods, and freezeWindow has only denies.
	teamWindow   = "team"
	freezeWindow = "freeze"
)

var pools = []string{"a", "b"}

// build makes a random cluster.
func (w *world) build() {
	for _, name := range []string{workNamespace, ownNamespace} {
		w.api.create(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}})
	}
	for _, name := range []string{"retire", "hook"} {
		w.api.create(&batchv1.CronJob{ObjectMeta: metav1.ObjectMeta{Namespace: ownNamespace, Name: name}, Spec: batchv1.CronJobSpec{Suspend: new(true)}})
	}
	w.buildFleet()
	for i := range 2 + w.IntN(3) {
		w.addWorkload(fmt.Sprintf("app%d", i))
	}
	if w.chance(0.15) {
		w.api.create(newPod("bare", nil))
	}
	w.buildRules()
}

func (w *world) buildFleet() {
	zones := []string{"x", "y", "z"}[:1+w.IntN(3)]
	for range 3 + w.IntN(9) {
		age := oneOf(w.random,
			w.between(lifetime, 2*lifetime),           // due already
			w.between(lifetime-faultPeriod, lifetime), // due during the faults, which is twice as likely
			w.between(lifetime-faultPeriod, lifetime),
			w.between(time.Hour, lifetime/4), // never due
		)
		node := w.newNode(oneOf(w.random, "a", "a", "b"), oneOf(w.random, zones...), age)
		if w.chance(0.05) {
			node.Labels[labelControlPlane] = ""
		}
		if w.chance(0.2) {
			node.Labels[labelOldImage] = "true"
		}
		setReady(node, true)
		w.api.create(node)
		if w.chance(0.06) {
			w.addLocalVolume(node)
		}
	}
}

func (w *world) buildRules() {
	w.addWindow("day", w.allow(), w.chance(0.4))
	w.addWindow("night", w.allow(), w.chance(0.4))
	w.addWindow(teamWindow, hourly(strconv.Itoa(w.IntN(60)), 45), false)
	w.addWindow(freezeWindow, nil, true)

	for _, pool := range pools {
		w.addPolicy(pool, w.rotating(selecting(labelPool, pool)))
	}
	if w.chance(0.3) {
		overlap := w.rotating(selecting(labelZone, "x"))
		overlap.Priority = oneOf[int32](w.random, -1, 0, 1)
		overlap.DryRun = w.chance(0.2)
		w.addPolicy("overlap", overlap)
	}
	if w.chance(0.4) {
		limit := v1alpha1.NodeRotationPolicySpec{AllNodes: true, Windows: oneOf(w.random, nil, []v1alpha1.ObjectName{freezeWindow}, []v1alpha1.ObjectName{"day"})}
		limit.Budget = w.budget(limit.Windows)
		w.addPolicy("cap", limit)
	}
}

func (w *world) addWindow(name string, allow []v1alpha1.WindowEntry, denies bool) {
	window := &v1alpha1.MaintenanceWindow{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: v1alpha1.MaintenanceWindowSpec{Allow: allow}}
	if denies {
		window.Spec.Deny = hourly(strconv.Itoa(w.IntN(60)), 1+w.IntN(6))
	}
	w.api.create(window)
}

// allow repeats within the hour, so that the oracle needs no cron.
func (w *world) allow() []v1alpha1.WindowEntry {
	period := oneOf(w.random, 15, 20, 30)
	var minutes []string
	for minute := w.IntN(period); minute < 60; minute += period {
		minutes = append(minutes, strconv.Itoa(minute))
	}
	return hourly(strings.Join(minutes, ","), 5+w.IntN(period-5))
}

// hourly gives one entry that starts at those minutes of each hour.
func hourly(startMinutes string, lengthInMinutes int) []v1alpha1.WindowEntry {
	length := v1alpha1.WindowDuration(fmt.Sprintf("%dm", lengthInMinutes))
	return []v1alpha1.WindowEntry{{Schedule: startMinutes + " * * * *", Duration: length}}
}

func (w *world) addPolicy(name string, spec v1alpha1.NodeRotationPolicySpec) {
	w.api.create(&v1alpha1.NodeRotationPolicy{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: spec})
}

func selecting(key, value string) *v1alpha1.Selector {
	return &v1alpha1.Selector{MatchLabels: map[string]v1alpha1.LabelValue{key: v1alpha1.LabelValue(value)}}
}

func (w *world) rotating(selector *v1alpha1.Selector) v1alpha1.NodeRotationPolicySpec {
	spec := v1alpha1.NodeRotationPolicySpec{
		NodeSelector: selector,
		ExpireAfter:  v1alpha1.Lifetime(lifetime.String()),
		Windows:      oneOf(w.random, [][]v1alpha1.ObjectName{{"day"}, {"night"}, {"day", freezeWindow}, {v1alpha1.WindowAlways}, {v1alpha1.WindowAlways, freezeWindow}}...),
		Surge:        &v1alpha1.Surge{Enabled: w.chance(0.25), Timeout: "3m"},
		Drain:        w.drain(),
		Retire:       w.retire(),
		Gates:        w.gates(),
		Recovery:     &v1alpha1.Recovery{Timeout: "6m", RequireNode: oneOf(w.random, nil, new(true), new(false)), MaxFailures: oneOf(w.random, nil, new(int32(1)))},
	}
	spec.Budget = w.budget(spec.Windows)
	if w.chance(0.3) {
		spec.HardExpiry = &v1alpha1.HardExpiry{After: v1alpha1.Duration(oneOf(w.random, lifetime+20*time.Minute, lifetime*3/2).String())}
		for _, override := range []v1alpha1.Override{v1alpha1.OverrideWindows, v1alpha1.OverrideDoNotDisrupt, v1alpha1.OverridePodDisruptionBudgets} {
			if w.chance(0.5) {
				spec.HardExpiry.Overrides = append(spec.HardExpiry.Overrides, override)
			}
		}
	}
	if w.chance(0.4) {
		after := oneOf[v1alpha1.SignalDuration](w.random, "", "20m")
		spec.DueWhen = []v1alpha1.Signal{{Name: "image", Selector: selecting(labelOldImage, "true"), After: after}}
	}
	if w.chance(0.4) {
		spec.HoldAutoscalers = []v1alpha1.HoldReason{v1alpha1.HoldWhilePaused}
	}
	if w.chance(0.25) {
		spec.Empty = &v1alpha1.Empty{After: oneOf[v1alpha1.Duration](w.random, "30s", "5m"), KeepNodes: w.Int32N(3)}
	}
	return spec
}

func (w *world) budget(windows []v1alpha1.ObjectName) *v1alpha1.NodeBudget {
	limit := func(choices ...string) *intstr.IntOrString {
		if choice := oneOf(w.random, choices...); choice != "" {
			return new(intstr.Parse(choice))
		}
		return nil
	}
	budget := &v1alpha1.NodeBudget{
		MaxConcurrent:  limit("", "1", "2", "3", "30%"),
		MaxUnavailable: limit("", "", "2", "3", "50%"),
		Cooldown:       oneOf[v1alpha1.Duration](w.random, "", "", "30s", "4m"),
		TopologyKey:    oneOf(w.random, "", "", labelZone),
	}
	if len(windows) > 0 && (windows[0] == "day" || windows[0] == "night") {
		budget.MaxPerWindow = limit("", "", "1", "2", "40%")
	}
	return budget
}

func (w *world) drain() *v1alpha1.Drain {
	drain := &v1alpha1.Drain{
		Estimate:      oneOf[v1alpha1.Duration](w.random, "0s", "0s", "1m", "2m"),
		Timeout:       oneOf[v1alpha1.Duration](w.random, "4m", "10m"),
		WaitTimeout:   oneOf[v1alpha1.Duration](w.random, "5m", "1h"),
		OnWindowClose: oneOf(w.random, "", v1alpha1.WindowCloseRollBack, v1alpha1.WindowCloseFinish),
		JobPods:       oneOf(w.random, "", "", v1alpha1.JobPodsEvict),
		BarePods:      oneOf(w.random, "", v1alpha1.BarePodsEvict),
		LastReplica:   oneOf(w.random, "", "", v1alpha1.LastReplicaKeep, v1alpha1.LastReplicaEvict),
		LocalVolumes:  oneOf(w.random, "", "", v1alpha1.LocalVolumesBlock, v1alpha1.LocalVolumesDiscard),
		StartFirst:    w.chance(0.5),
		ProtectedPods: oneOf(w.random, "", v1alpha1.ProtectedPodsWait, v1alpha1.ProtectedPodsWait),
	}
	if w.chance(0.15) {
		drain.BeforeDrain = &v1alpha1.Hook{CronJob: "hook"}
	}
	return drain
}

func (w *world) retire() *v1alpha1.Retire {
	retire := &v1alpha1.Retire{Method: oneOf(w.random, v1alpha1.RetireDeleteNode, v1alpha1.RetireExternal, v1alpha1.RetireJob), Timeout: "5m"}
	if retire.Method == v1alpha1.RetireJob {
		retire.CronJob = "retire"
	}
	retire.InPlace = retire.Method != v1alpha1.RetireDeleteNode && w.chance(0.2)
	retire.Delay = oneOf[v1alpha1.Duration](w.random, "", "", "", "20s")
	return retire
}
