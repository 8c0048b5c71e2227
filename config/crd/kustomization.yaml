apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- ebbtide.dev_clusterpodcleanuppolicies.yaml
- ebbtide.dev_disruptionpauses.yaml
- ebbtide.dev_maintenancewindows.yaml
- ebbtide.dev_noderotationpolicies.yaml
- ebbtide.dev_noderotations.yaml
- ebbtide.dev_podcleanuppolicies.yaml
- internal.ebbtide.dev_ledgers.yaml
