# Deletes pods a day after they finish, everywhere but in kube-system.
apiVersion: ebbtide.dev/v1alpha1
kind: ClusterPodCleanupPolicy
metadata:
  name: finished-pods
spec:
  dryRun: true # Remove this once `ebbtide status` shows what you want.
  namespaceSelector:
    matchExpressions:
    - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system]}
  ttlAfterFinished: 1d
  keepLatestPerOwner: 1
  windows: [office-hours]
  budget: {maxPerWindow: 5000, perSecond: 50}
