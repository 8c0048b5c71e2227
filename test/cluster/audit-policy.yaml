apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived, ResponseStarted]
omitManagedFields: true
rules:
- level: None
  users: [system:apiserver]
- level: Request
  verbs: [delete, deletecollection]
- level: Request
  verbs: [create, update, patch]
  resources:
  - {group: "", resources: [nodes, nodes/status, pods/eviction]}
- level: Metadata
  verbs: [create, update, patch]
