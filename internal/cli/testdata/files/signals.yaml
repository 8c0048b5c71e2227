# The present is 2027-01-05T09:00:00Z. A kernel patch is under way, in a closed window.
apiVersion: ebbtide.dev/v1alpha1
kind: MaintenanceWindow
metadata: {name: nightly}
spec: {allow: [{schedule: "0 22 * * *", duration: 2h}]}
---
apiVersion: ebbtide.dev/v1alpha1
kind: NodeRotationPolicy
metadata: {name: edge}
spec:
  allNodes: true
  windows: [nightly]
  dueWhen:
  - {name: cve, kernelBelow: "5.15.0-1075", after: 1d, within: 7d}
  - {name: reboot, condition: RebootRequired}
  hardExpiry: {after: 30d, ahead: true, overrides: [Windows]}
  holdAutoscalers: [Closed]
  retire: {method: External}
---
apiVersion: v1
kind: Node
metadata:
  name: edge-1
  creationTimestamp: "2027-01-01T00:00:00Z"
  annotations:
    ebbtide.dev/signals: '{"cve":"2027-01-03T12:00:00Z"}'
    ebbtide.dev/held: karpenter.sh/do-not-disrupt
    karpenter.sh/do-not-disrupt: "true"
status: {nodeInfo: {kernelVersion: 5.15.0-1073-azure}, conditions: [{type: Ready, status: "True"}]}
---
apiVersion: v1
kind: Node
metadata:
  name: edge-2
  creationTimestamp: "2027-01-01T00:00:00Z"
  annotations: {ebbtide.dev/signals: '{"cve":"2027-01-03T12:00:00Z"}', ebbtide.dev/do-not-disrupt: "true"}
status: {nodeInfo: {kernelVersion: 5.15.0-1073-azure}, conditions: [{type: Ready, status: "True"}]}
---
apiVersion: v1
kind: Node
metadata: {name: edge-3, creationTimestamp: "2027-01-01T00:00:00Z"}
status: {nodeInfo: {kernelVersion: 5.15.0-1075-azure}, conditions: [{type: Ready, status: "True"}]}
---
apiVersion: v1
kind: Node
metadata: {name: edge-4, creationTimestamp: "2027-01-01T00:00:00Z"}
status: {nodeInfo: {kernelVersion: custom}, conditions: [{type: Ready, status: "True"}]}
