apiVersion: ebbtide.dev/v1alpha1
kind: NodeRotationPolicy
metadata: {name: faster}
spec:
  dryRun: true
  nodeSelector: {matchLabels: {pool: database}}
  windows: [always]
  expireAfter: 15d
  retire: {method: External}
---
apiVersion: ebbtide.dev/v1alpha1
kind: NodeRotationPolicy
metadata: {name: fleet}
spec:
  allNodes: true
  budget: {maxConcurrent: 2}
