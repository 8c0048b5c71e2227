# Code generated from charts/ebbtide by `make generate`. DO NOT EDIT.
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: ebbtide-on-call
  labels:
    app.kubernetes.io/instance: ebbtide
    app.kubernetes.io/name: ebbtide
rules:
# status, explain and forecast run the planner, so they read what it reads.
- apiGroups: [""]
  resources: [namespaces, nodes, persistentvolumes, pods, replicationcontrollers]
  verbs: [list, watch]
- apiGroups: [apps]
  resources: [deployments, replicasets, statefulsets]
  verbs: [list, watch]
- apiGroups: [batch]
  resources: [jobs]
  verbs: [list, watch]
- apiGroups: [policy]
  resources: [poddisruptionbudgets]
  verbs: [list, watch]
- apiGroups: [storage.k8s.io]
  resources: [volumeattachments]
  verbs: [list, watch]
- apiGroups: [batch]
  resources: [cronjobs]
  verbs: [list, watch]
- apiGroups: [""]
  resources: [services]
  verbs: [list, watch]
- apiGroups: [networking.k8s.io]
  resources: [networkpolicies]
  verbs: [list, watch]
- apiGroups: [karpenter.sh]
  resources: [nodeclaims, nodepools]
  verbs: [list, watch]
- apiGroups: [ebbtide.dev]
  resources: [clusterpodcleanuppolicies, disruptionpauses, maintenancewindows, noderotationpolicies, noderotations, podcleanuppolicies]
  verbs: [list, watch]
- apiGroups: [internal.ebbtide.dev]
  resources: [ledgers]
  verbs: [list, watch]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [ebbtide]
  verbs: [get]
- apiGroups: [ebbtide.dev]
  resources: [disruptionpauses]
  verbs: [get, create, delete]
