# A node with every mark, which has come back from its retirement with a new boot ID.
apiVersion: v1
kind: Node
metadata:
  name: worker-1
  creationTimestamp: "2026-11-01T10:00:00Z"
  labels:
    ebbtide.dev/rotation: worker-1-0a1b2c3d
    ebbtide.dev/drained: "true"
  annotations:
    ebbtide.dev/rotate: "true"
    ebbtide.dev/rotated-at: "2026-12-01T10:00:00Z"
    ebbtide.dev/retiring: '{"method":"ClusterAPI","kubeconfigSecret":"management","bootID":"boot-1","at":"2027-01-04T09:15:00Z"}'
  managedFields:
  - {manager: ebbtide, operation: Update, apiVersion: v1, fieldsType: FieldsV1, fieldsV1: {"f:spec": {"f:unschedulable": {}}}}
spec:
  unschedulable: true
  taints: [{key: ebbtide.dev/due, effect: PreferNoSchedule}]
status:
  nodeInfo: {bootID: boot-2}
