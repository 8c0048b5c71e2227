# A small cluster, cut down to the fields that ebbtide forecast reads. It is as of 2027-01-04T06:00:00Z.
apiVersion: v1
kind: List
items:
- apiVersion: ebbtide.dev/v1alpha1
  kind: MaintenanceWindow
  metadata: {name: office-hours}
  spec:
    timeZone: Europe/Berlin
    allow:
    - {schedule: "0 9 * * mon-thu", duration: 8h}
    deny:
    - {name: winter-sale, start: "2027-01-18", end: "2027-01-21"}
- apiVersion: ebbtide.dev/v1alpha1
  kind: MaintenanceWindow
  metadata: {name: saturday}
  spec:
    timeZone: Europe/Berlin
    allow:
    - {schedule: "0 6 * * sat", duration: 4h}
- apiVersion: ebbtide.dev/v1alpha1
  kind: NodeRotationPolicy
  metadata: {name: general}
  spec:
    nodeSelector: {matchLabels: {pool: general}}
    windows: [office-hours]
    expireAfter: 30d
    budget: {maxConcurrent: 1}
    drain: {estimate: 20m}
    retire: {method: External}
- apiVersion: ebbtide.dev/v1alpha1
  kind: NodeRotationPolicy
  metadata: {name: database}
  spec:
    nodeSelector: {matchLabels: {pool: database}}
    windows: [saturday]
    expireAfter: 14d
    budget: {maxPerWindow: 1}
    drain: {estimate: 45m}
    retire: {method: External}
- apiVersion: ebbtide.dev/v1alpha1
  kind: DisruptionPause
  metadata: {name: failover-drill}
  spec: {reason: Failover drill, until: "2027-01-08T17:00:00Z", policies: [database]}
- apiVersion: v1
  kind: Node
  metadata: {name: general-1, creationTimestamp: "2026-12-02T06:00:00Z", labels: {pool: general}}
  status: {conditions: [{type: Ready, status: "True"}]}
- apiVersion: v1
  kind: Node
  metadata: {name: general-2, creationTimestamp: "2026-12-03T18:00:00Z", labels: {pool: general}}
  status: {conditions: [{type: Ready, status: "True"}]}
- apiVersion: v1
  kind: Node
  metadata: {name: general-3, creationTimestamp: "2026-12-08T06:00:00Z", labels: {pool: general}}
  status: {conditions: [{type: Ready, status: "True"}]}
- apiVersion: v1
  kind: Node
  metadata: {name: general-4, creationTimestamp: "2026-12-14T06:00:00Z", labels: {pool: general}}
  status: {conditions: [{type: Ready, status: "True"}]}
- apiVersion: v1
  kind: Node
  metadata: {name: general-5, creationTimestamp: "2026-12-19T18:00:00Z", labels: {pool: general}}
  status: {conditions: [{type: Ready, status: "True"}]}
- apiVersion: v1
  kind: Node
  metadata: {name: general-6, creationTimestamp: "2026-12-21T06:00:00Z", labels: {pool: general}}
  status: {conditions: [{type: Ready, status: "True"}]}
- apiVersion: v1
  kind: Node
  metadata: {name: general-7, creationTimestamp: "2026-12-26T06:00:00Z", labels: {pool: general}}
  status: {conditions: [{type: Ready, status: "True"}]}
- apiVersion: v1
  kind: Node
  metadata: {name: database-1, creationTimestamp: "2026-12-19T06:00:00Z", labels: {pool: database}}
  status: {conditions: [{type: Ready, status: "True"}]}
- apiVersion: v1
  kind: Node
  metadata: {name: database-2, creationTimestamp: "2026-12-22T06:00:00Z", labels: {pool: database}}
  status: {conditions: [{type: Ready, status: "True"}]}
- apiVersion: v1
  kind: Node
  metadata: {name: database-3, creationTimestamp: "2026-12-23T06:00:00Z", labels: {pool: database}}
  status: {conditions: [{type: Ready, status: "True"}]}
- apiVersion: v1
  kind: Pod
  metadata:
    namespace: shop
    name: search-0
    labels: {app: search}
    ownerReferences: [{apiVersion: apps/v1, kind: StatefulSet, name: search, uid: search, controller: true}]
  spec: {nodeName: general-3}
  status: {phase: Running, conditions: [{type: Ready, status: "True"}]}
- apiVersion: policy/v1
  kind: PodDisruptionBudget
  metadata: {namespace: shop, name: search}
  spec: {minAvailable: 1, selector: {matchLabels: {app: search}}}
  status: {disruptionsAllowed: 0, currentHealthy: 1, desiredHealthy: 1, expectedPods: 1}
