apiVersion: ebbtide.dev/v1alpha1
kind: PodCleanupPolicy
metadata: {name: evicted}
spec:
  ttlAfterFinished: 1h
  windows: [nightly]
