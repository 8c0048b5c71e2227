# A team's own rule, which comes before any cluster policy: evicted pods go after an hour,
# or sooner once there are more than 100.
apiVersion: ebbtide.dev/v1alpha1
kind: PodCleanupPolicy
metadata:
  name: evicted-pods
  namespace: default
spec:
  dryRun: true # Remove this once the policy's status shows what you want.
  phases: [Failed]
  reasons: [Evicted]
  ttlAfterFinished: 1h
  maxTerminalPods: 100
  windows: [always]
