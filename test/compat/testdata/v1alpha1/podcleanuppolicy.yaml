apiVersion: ebbtide.dev/v1alpha1
kind: PodCleanupPolicy
metadata: {namespace: shop, name: evicted, generation: 2}
spec:
  idle: {after: 1h}
  podSelector:
    matchLabels: {app: web}
    matchExpressions: [{key: tier, operator: NotIn, values: [critical]}]
  phases: [Failed, Succeeded]
  reasons: [Evicted]
  ownerKinds: [None, ReplicaSet]
  ttlAfterFinished: 1h
  maxTerminalPods: 500
  keepLatestPerOwner: 1
  windows: [office-hours]
  budget: {maxPerWindow: 5000, perSecond: 50}
  dryRun: true
status:
  observedGeneration: 2
  conditions:
  - {type: Ready, status: "True", reason: Valid, message: The spec is valid., observedGeneration: 2, lastTransitionTime: "2027-01-04T09:00:00Z"}
  pods: 40
  due: 2
  budgetRemaining: 4990
  windowOpen: true
  nextOpen: "2027-01-05T08:00:00Z"
  blocked: [{reason: DryRun, count: 2}]
