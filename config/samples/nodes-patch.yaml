# Replaces the Machines that have a vulnerable kernel or an old kubelet, and those of a retired image.
# Update the MachineDeployment's template first, or the breaker trips on the first replacement.
# Needs the chart's features.clusterAPI.
apiVersion: ebbtide.dev/v1alpha1
kind: NodeRotationPolicy
metadata:
  name: workers
spec:
  dryRun: true # Remove this once `ebbtide forecast` shows what you want.
  nodeSelector:
    matchLabels: {pool: workers}
  windows: [patch-nights, freezes]
  dueWhen:
  - {name: cve, kernelBelow: "6.12.40"}
  - {name: upgrade, kubeletBelow: "v1.31.5"}
  - name: old-image
    selector:
      matchLabels: {image: v41}
  retire: {method: ClusterAPI}
