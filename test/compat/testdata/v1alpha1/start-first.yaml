apiVersion: ebbtide.dev/v1alpha1
kind: NodeRotationPolicy
metadata: {name: starting-first}
spec:
  nodeSelector: {matchLabels: {pool: web}}
  windows: [always]
  expireAfter: 21d
  drain: {startFirst: true}
  retire: {method: Karpenter}
---
apiVersion: ebbtide.dev/v1alpha1
kind: NodeRotation
metadata: {name: worker-9-5e6f7a8b}
spec: {nodeName: worker-9, nodeUID: 7d1f6c1e-0000-4000-8000-000000000009, policy: starting-first, trigger: Expired}
status:
  phase: Draining
  pods: [{name: shop/web-6d4cf56db6-old, uid: 0b9a8c7d-0000-4000-8000-000000000001, ready: true, startsFirst: true}]
---
# A pod that is let go.
apiVersion: v1
kind: Pod
metadata:
  namespace: shop
  name: web-6d4cf56db6-old
  uid: 0b9a8c7d-0000-4000-8000-000000000001
  labels: {app: web}
  annotations:
    controller.kubernetes.io/pod-deletion-cost: "5"
    ebbtide.dev/let-go: '{"rotation":"worker-9-5e6f7a8b","pod":"0b9a8c7d-0000-4000-8000-000000000001","at":"2027-01-04T09:10:00Z","hash":"6d4cf56db6"}'
  ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: web-6d4cf56db6, uid: 3c2b1a09-0000-4000-8000-000000000002, controller: false}]
---
# Its successor, in the middle of a roll-back.
apiVersion: v1
kind: Pod
metadata:
  namespace: shop
  name: web-6d4cf56db6-new
  uid: 0b9a8c7d-0000-4000-8000-000000000003
  labels: {app: web, pod-template-hash: 6d4cf56db6}
  annotations:
    controller.kubernetes.io/pod-deletion-cost: "-2147483648"
    ebbtide.dev/surplus: '{"rotation":"worker-9-5e6f7a8b","pod":"0b9a8c7d-0000-4000-8000-000000000003","at":"2027-01-04T09:11:00Z","cost":"5"}'
