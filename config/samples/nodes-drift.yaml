# Rolls a NodePool's new image out in the window, two days after Karpenter has noticed it, and within a week at
# the latest. Outside the window, and during a pause, Karpenter may neither drift nor consolidate these nodes.
# First give the NodePool the budget {nodes: "0", reasons: [Drifted]}; docs/karpenter.md has the steps.
# Needs the chart's features.karpenter, features.startFirst and features.surge.
apiVersion: ebbtide.dev/v1alpha1
kind: NodeRotationPolicy
metadata:
  name: web
spec:
  dryRun: true # Remove this once `ebbtide forecast` shows what you want.
  nodeSelector:
    matchLabels: {karpenter.sh/nodepool: web}
  windows: [office-hours, freezes]
  dueWhen:
  - {name: image, drifted: {}, after: 2d, within: 7d}
  hardExpiry:
    after: 30d
    ahead: true # Each node goes in the last window before its 30th day, instead of being forced.
    overrides: [Windows]
  holdAutoscalers: [Paused, Denied, Closed]
  drain: {startFirst: true}
  surge: {enabled: true}
  retire: {method: Karpenter}
