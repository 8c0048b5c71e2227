# Removes batch nodes that have run no work for ten minutes, at any hour, and keeps one warm.
# Needs the chart's features.karpenter.
apiVersion: ebbtide.dev/v1alpha1
kind: NodeRotationPolicy
metadata:
  name: batch-empty
spec:
  dryRun: true # Remove this once `ebbtide status` shows what you want.
  nodeSelector:
    matchLabels: {karpenter.sh/nodepool: batch}
  windows: [always]
  empty:
    after: 10m
    ignorePods:
      matchLabels: {tier: movable}
    keepNodes: 1
  budget: {maxConcurrent: 3}
  retire: {method: Karpenter}
