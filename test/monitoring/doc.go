// Package monitoring tests the alerts and the dashboard in config/monitoring.
package monitoring
