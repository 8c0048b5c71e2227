apiVersion: ebbtide.dev/v1alpha1
kind: MaintenanceWindow
metadata: {name: fortnightly}
spec:
  allow: [{schedule: "0 22 * * tue", duration: 6h, everyWeeks: 2, weekOf: "2027-01-04"}]
  deny: [{schedule: "0 0 * * fri", duration: 1d, everyWeeks: 4, weekOf: "2027-01-04"}]
---
apiVersion: ebbtide.dev/v1alpha1
kind: NodeRotationPolicy
metadata: {name: patching}
spec:
  allNodes: true
  windows: [fortnightly]
  dueWhen:
  - {name: image, drifted: {reasons: [AMIDrift]}, after: 2d, within: 7d}
  - {name: reboot, condition: RebootRequired}
  - {name: old-image, selector: {matchLabels: {image: v41}, matchExpressions: [{key: tier, operator: In, values: [edge]}]}}
  - {name: cve, kernelBelow: "6.12.40"}
  - {name: upgrade, kubeletBelow: v1.31.5}
  hardExpiry: {after: 30d, ahead: true, overrides: [Windows]}
  holdAutoscalers: [Paused, Denied, Closed]
  retire: {method: Karpenter}
status:
  nodes: 9
  due: 3
  inFlight: 1
  windowOpen: false
  heldNodes: 8
  dueWhen:
  - {name: cve, done: 2, unknown: 1, notYetDue: 2, due: 3, blocked: 1, inFlight: 1, expectedEnd: "2027-01-20T02:00:00Z", message: node worker-3 reports no version}
---
apiVersion: ebbtide.dev/v1alpha1
kind: NodeRotation
metadata: {name: worker-4-1a2b3c4d}
spec: {nodeName: worker-4, nodeUID: 7d1f6c1e-0000-4000-8000-000000000004, policy: patching, trigger: Manual}
status: {phase: Draining, signals: [cve], rotateReason: CVE-2027-1234, forced: [Windows]}
---
apiVersion: ebbtide.dev/v1alpha1
kind: DisruptionPause
metadata: {name: holding}
spec: {reason: an incident}
status:
  active: true
  nodesToHold: 12
  canStillDisrupt: [{name: ClusterAPI, message: Cluster API can replace Machines, cure: set spec.paused on the Cluster}]
---
# A node that a person had cordoned, in a forced rotation, during a hold.
apiVersion: v1
kind: Node
metadata:
  name: worker-4
  labels: {ebbtide.dev/rotation: worker-4-1a2b3c4d}
  annotations:
    ebbtide.dev/rotate: now
    ebbtide.dev/rotate-reason: CVE-2027-1234
    ebbtide.dev/was-cordoned: "true"
    ebbtide.dev/retiring: '{"method":"Karpenter"}'
    ebbtide.dev/signals: '{"cve":"2027-01-03T12:00:00Z"}'
    ebbtide.dev/held: karpenter.sh/do-not-disrupt
    karpenter.sh/do-not-disrupt: "true"
    cluster-autoscaler.kubernetes.io/scale-down-disabled: "true"
spec: {unschedulable: true}
