# With no trigger, a policy only limits the others: five rotations at once across the fleet,
# and none while a fifth of the nodes are out of service for any cause. It also has every pause
# keep Karpenter and the cluster autoscaler off the nodes.
apiVersion: ebbtide.dev/v1alpha1
kind: NodeRotationPolicy
metadata:
  name: fleet-cap
spec:
  allNodes: true
  holdAutoscalers: [Paused]
  budget:
    maxConcurrent: 5
    maxUnavailable: 20%
