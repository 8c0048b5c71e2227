package policy

import (
	"fmt"
	"time"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
	"github.com/ebbtide-dev/ebbtide/schedule"
)

// Prometheus sends a firing alert again at the first evaluation after its resend delay has passed.
const (
	// These are Prometheus' defaults for --rules.alert.resend-delay and evaluation_interval.
	prometheusResendDelay        = time.Minute
	prometheusEvaluationInterval = time.Minute
	// alertDeliveryTime allows for Prometheus to discover the new Alertmanager, evaluate the rules and send the alerts.
	alertDeliveryTime = 30 * time.Second

	defaultMinUptime = prometheusResendDelay + prometheusEvaluationInterval + alertDeliveryTime
)

// MinUptime gives how long a gate's Alertmanager must have run before its having no alerts is believed.
func MinUptime(gate *v1alpha1.AlertmanagerGate) (time.Duration, error) {
	if gate.MinUptime == "" {
		return defaultMinUptime, nil
	}
	return schedule.ParseDuration(string(gate.MinUptime))
}

func checkGates(r *fieldReader, gates []v1alpha1.Gate) {
	for i, gate := range gates {
		if gate.Alertmanager != nil {
			_, err := MinUptime(gate.Alertmanager)
			r.check(fmt.Sprintf("gates[%d].alertmanager.minUptime", i), err)
		}
	}
}
