apiVersion: ebbtide.dev/v1alpha1
kind: NodeRotationPolicy
metadata: {name: health}
spec:
  allNodes: true
  gates:
  - name: pages
    alertmanager: {url: "http://alertmanager:9093", minUptime: 5m}
