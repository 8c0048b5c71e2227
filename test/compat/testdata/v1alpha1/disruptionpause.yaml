apiVersion: ebbtide.dev/v1alpha1
kind: DisruptionPause
metadata: {name: incident, generation: 2}
spec:
  reason: INC-4211
  until: "2027-01-05T18:00:00Z"
  targets: [Nodes, Pods]
  policies: [general, shop/evicted]
status:
  observedGeneration: 2
  conditions:
  - {type: Ready, status: "True", reason: Valid, message: The spec is valid., observedGeneration: 2, lastTransitionTime: "2027-01-04T09:00:00Z"}
  active: true
  retiring: [worker-1]
