# config/rbac and install.yaml are rendered with these values. startFirst is left to config/start-first, since
# the policy that narrows its right cannot be applied to every supported version of Kubernetes.
features:
  podCleanup: true
  karpenter: true
  deleteNode: true
  clusterAPI: true
  jobs: true
  surge: true
  restart: true
  forceDelete: true
