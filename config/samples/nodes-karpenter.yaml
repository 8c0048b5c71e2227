# Replaces a NodePool's nodes after 21 days, with each pod's successor, or else room for it, there first.
# Needs the chart's features.karpenter, features.startFirst and features.surge.
apiVersion: ebbtide.dev/v1alpha1
kind: NodeRotationPolicy
metadata:
  name: general
spec:
  dryRun: true # Remove this once `ebbtide forecast` shows what you want.
  nodeSelector:
    matchLabels: {karpenter.sh/nodepool: general}
  windows: [office-hours]
  # Keep this well below the NodePool's own expireAfter (default 30 days), which no window holds back.
  expireAfter: 21d
  budget:
    maxConcurrent: 2
    maxPerWindow: 20
    topologyKey: topology.kubernetes.io/zone
  drain: {startFirst: true}
  surge: {enabled: true}
  retire: {method: Karpenter}
