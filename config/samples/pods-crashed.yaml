# Deletes pods that crashed or were evicted, after three days. A pod that matches either list goes.
apiVersion: ebbtide.dev/v1alpha1
kind: ClusterPodCleanupPolicy
metadata:
  name: crashed-pods
spec:
  dryRun: true # Remove this once `ebbtide status` shows what you want.
  reasons: [Evicted] # The pod's own reason.
  containerReasons: [OOMKilled, Error, StartError, ContainerCannotRun] # That of any of its containers.
  ttlAfterFinished: 3d
  keepLatestPerOwner: 1
  windows: [office-hours]
