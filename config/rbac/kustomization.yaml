# Code generated from charts/ebbtide by `make generate`. DO NOT EDIT.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- namespace.yaml
- rbac-controller.yaml
- rbac-on-call.yaml
- rbac-tenants.yaml
- priorityclass.yaml
