# The present is 2027-01-04T10:00:00Z.
apiVersion: v1
kind: List
items:
- apiVersion: ebbtide.dev/v1alpha1
  kind: MaintenanceWindow
  metadata: {name: night}
  spec: {allow: [{schedule: "0 22 * * *", duration: 2h}]}
- apiVersion: ebbtide.dev/v1alpha1
  kind: NodeRotationPolicy
  metadata: {name: p}
  spec: {allNodes: true, windows: [night], expireAfter: 1d, budget: {maxConcurrent: 2}, retire: {method: DeleteNode},
    dueWhen: [{name: cve, kernelBelow: "6.12"}], holdAutoscalers: [Paused]}
- apiVersion: ebbtide.dev/v1alpha1
  kind: NodeRotationPolicy
  metadata: {name: cap}
  spec: {allNodes: true, budget: {cooldown: 1m}}
- apiVersion: ebbtide.dev/v1alpha1
  kind: PodCleanupPolicy
  metadata: {namespace: shop, name: c}
  spec: {windows: [gone], maxTerminalPods: 0}
- apiVersion: ebbtide.dev/v1alpha1
  kind: DisruptionPause
  metadata: {name: tripped, labels: {ebbtide.dev/breaker: p}, creationTimestamp: "2027-01-04T10:00:00Z"}
  spec: {reason: failures, targets: [Nodes]}
- apiVersion: ebbtide.dev/v1alpha1
  kind: DisruptionPause
  metadata: {name: over}
  spec: {reason: outage, until: "2027-01-04T09:00:00Z", policies: [typo]}
- apiVersion: ebbtide.dev/v1alpha1
  kind: NodeRotation
  metadata: {name: resumed, creationTimestamp: "2027-01-03T10:00:00Z"}
  spec: {policy: p}
  status: {phase: Draining, resumedAt: "2027-01-04T09:59:00Z"}
- apiVersion: ebbtide.dev/v1alpha1
  kind: NodeRotation
  metadata: {name: waiting, creationTimestamp: "2027-01-03T10:00:00Z"}
  spec: {policy: p}
  status: {phase: Waiting}
- apiVersion: v1
  kind: Node
  metadata: {name: a, creationTimestamp: "2027-01-03T09:00:00Z", annotations: {ebbtide.dev/held: karpenter.sh/do-not-disrupt}}
  status: {nodeInfo: {kernelVersion: 6.1.0}, conditions: [{type: Ready, status: "True"}]}
- apiVersion: v1
  kind: Pod
  metadata: {namespace: shop, name: x}
  status: {phase: Failed}
