# Does kured's job: reboots each machine that needs it, one at a time, in the window.
# Needs retire/reboot.yaml, the chart's features.jobs, and something that sets the condition, such as
# node-problem-detector with signals/reboot-required.yaml.
apiVersion: ebbtide.dev/v1alpha1
kind: NodeRotationPolicy
metadata:
  name: reboot-required
spec:
  dryRun: true # Remove this once `ebbtide forecast` shows what you want.
  nodeSelector:
    matchLabels: {pool: patched}
  windows: [office-hours]
  dueWhen:
  - {name: reboot, condition: RebootRequired}
  drain: {estimate: 15m}
  retire: {method: Job, cronJob: reboot, timeout: 30m, inPlace: true}
