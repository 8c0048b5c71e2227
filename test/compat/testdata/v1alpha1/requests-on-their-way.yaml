apiVersion: ebbtide.dev/v1alpha1
kind: NodeRotation
metadata: {name: worker-7-1a2b3c4d}
spec: {nodeName: worker-7, nodeUID: 7d1f6c1e-0000-4000-8000-000000000007, policy: general, trigger: Expired}
status:
  phase: Draining
  senders: [{controller: ebbtide-5d9c7b-x2k4p, until: "2027-01-04T09:10:42Z"}]
---
apiVersion: ebbtide.dev/v1alpha1
kind: DisruptionPause
metadata: {name: slow-webhook}
spec: {reason: INC-4212}
status:
  active: true
  outstanding: [the eviction of pod shop/web-1]
