apiVersion: ebbtide.dev/v1alpha1
kind: PodCleanupPolicy
metadata: {namespace: shop, name: crashed}
spec:
  containerReasons: [OOMKilled, "Init:Error"]
  windows: [always]
---
apiVersion: ebbtide.dev/v1alpha1
kind: ClusterPodCleanupPolicy
metadata: {name: crashed}
spec:
  reasons: [Evicted]
  containerReasons: [OOMKilled, Error]
  windows: [always]
