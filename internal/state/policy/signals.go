package policy

import (
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
)

// Signal is a compiled entry of dueWhen. In a valid policy, exactly one of its sources is set.
type Signal struct {
	Name string
	// Within is zero if the signal sets no deadline.
	After, Within time.Duration

	Drifted                   *v1alpha1.Drifted
	Condition                 string
	Selector                  labels.Selector
	KernelBelow, KubeletBelow *Version
}

// Signal finds an entry of dueWhen, or gives nil.
func (p *NodePolicy) Signal(name string) *Signal {
	if i := slices.IndexFunc(p.Signals, func(signal Signal) bool { return signal.Name == name }); i >= 0 {
		return &p.Signals[i]
	}
	return nil
}

// ActsOnDrift reports whether an entry of dueWhen is for drift.
func (p *NodePolicy) ActsOnDrift() bool {
	return slices.ContainsFunc(p.Signals, func(signal Signal) bool { return signal.Drifted != nil })
}

func readSignals(r *fieldReader, specs []v1alpha1.Signal) (signals []Signal) {
	for i, spec := range specs {
		field := fmt.Sprintf("dueWhen[%d].", i)
		signal := Signal{
			Name:         spec.Name,
			After:        r.duration(field+"after", v1alpha1.Duration(spec.After), 0),
			Drifted:      spec.Drifted,
			Condition:    spec.Condition,
			KernelBelow:  r.version(field+"kernelBelow", spec.KernelBelow),
			KubeletBelow: r.version(field+"kubeletBelow", spec.KubeletBelow),
		}
		if spec.Selector != nil {
			signal.Selector = r.exemptingSelector(field+"selector", spec.Selector, "replace every node")
		}
		if spec.Within != "" {
			signal.Within = r.positiveDuration(field+"within", v1alpha1.Duration(spec.Within), 0)
			r.require(signal.Within == 0 || signal.Within >= signal.After, field+"within", "is shorter than after; both count from the signal's start, so lengthen it")
		}
		signals = append(signals, signal)
	}
	return signals
}

// version gives nil if the field is not set, or cannot be read.
func (r *fieldReader) version(field string, text v1alpha1.Version) *Version {
	if text == "" {
		return nil
	}
	version := ParseVersion(string(text))
	if !version.Readable() {
		r.require(false, field, `must be a version, such as "6.12.40"`)
		return nil
	}
	return &version
}
