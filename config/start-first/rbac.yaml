# Code generated from charts/ebbtide by `make generate`. DO NOT EDIT.
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: ebbtide-start-first
  labels:
    app.kubernetes.io/instance: ebbtide
    app.kubernetes.io/name: ebbtide
rules:
- apiGroups: [""]
  resources: [pods]
  verbs: [patch]
- apiGroups: [apps]
  resources: [deployments]
  verbs: [get]
- apiGroups: [""]
  resources: [services]
  verbs: [list, watch]
- apiGroups: [networking.k8s.io]
  resources: [networkpolicies]
  verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: ebbtide-start-first
  labels:
    app.kubernetes.io/instance: ebbtide
    app.kubernetes.io/name: ebbtide
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: ebbtide-start-first
subjects:
- kind: ServiceAccount
  name: ebbtide
  namespace: "ebbtide-system"
