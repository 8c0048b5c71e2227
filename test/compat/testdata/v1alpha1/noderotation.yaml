apiVersion: ebbtide.dev/v1alpha1
kind: NodeRotation
metadata: {name: worker-1-0a1b2c3d, generation: 2}
spec: {nodeName: worker-1, nodeUID: 7d1f6c1e-0000-4000-8000-000000000001, policy: machines, trigger: Manual}
status:
  observedGeneration: 2
  conditions:
  - {type: Ready, status: "True", reason: Valid, message: The spec is valid., observedGeneration: 2, lastTransitionTime: "2027-01-04T09:00:00Z"}
  phase: Failed
  stopping: Failed
  reason: RetireTimeout
  message: The node is still there.
  startedAt: "2027-01-04T09:00:00Z"
  cordonedAt: "2027-01-04T09:00:01Z"
  resumedAt: "2027-01-04T09:10:00Z"
  drainStartedAt: "2027-01-04T09:10:01Z"
  retireRequestedAt: "2027-01-04T09:15:00Z"
  phaseStartedAt: "2027-01-04T09:35:00Z"
  finishedAt: "2027-01-04T09:35:00Z"
  bootID: boot-1
  podsVersion: "48211"
  retire: {method: ClusterAPI, timeout: 20m, kubeconfigSecretRef: {name: management}}
  recovery: {timeout: 10m, requireNode: true, maxFailures: 3}
  workloads: [{kind: ReplicaSet, namespace: shop, name: web, uid: 7d1f6c1e-0000-4000-8000-000000000002, ready: 3}]
---
# retire.cronJob excludes retire.kubeconfigSecretRef.
apiVersion: ebbtide.dev/v1alpha1
kind: NodeRotation
metadata: {name: worker-4-4e5f6a7b, generation: 2}
spec: {nodeName: worker-4, nodeUID: 7d1f6c1e-0000-4000-8000-000000000004, policy: general, trigger: HardExpired}
status:
  phase: Retiring
  retire: {method: Job, cronJob: reboot}
