# The policies that act have dryRun: true, so applying this folder disrupts nothing.
# pause.yaml, signals/ and the CronJobs in retire/ are applied one at a time.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- window.yaml
- window-calendars.yaml
- nodes-karpenter.yaml
- nodes-drift.yaml
- nodes-patch.yaml
- nodes-cap.yaml
- nodes-empty.yaml
- nodes-reboot.yaml
- nodes-reboot-required.yaml
- pods-cluster.yaml
- pods-crashed.yaml
- pods-namespace.yaml
