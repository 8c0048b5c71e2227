# config/rbac and install.yaml are rendered with these values.
features:
  podCleanup: true
  karpenter: true
  deleteNode: true
  clusterAPI: true
  jobs: true
  surge: true
  restart: true
  forceDelete: true
