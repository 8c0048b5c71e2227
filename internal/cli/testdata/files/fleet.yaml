# A small cluster as of Tuesday 2027-01-05, 09:00 UTC.
apiVersion: v1
kind: List
items:
- apiVersion: ebbtide.dev/v1alpha1
  kind: MaintenanceWindow
  metadata: {name: office-hours}
  spec:
    timeZone: Europe/Berlin
    allow: [{schedule: "0 9 * * mon-thu", duration: 7h}]
    deny: [{name: lunch, schedule: "0 12 * * *", duration: 1h}]
- apiVersion: ebbtide.dev/v1alpha1
  kind: MaintenanceWindow
  metadata: {name: nightly}
  spec:
    allow: [{schedule: "0 1 * * *", duration: 3h}]
- apiVersion: ebbtide.dev/v1alpha1
  kind: MaintenanceWindow
  metadata: {name: holidays}
  spec:
    deny: [{name: easter, start: "2027-03-26", end: "2027-03-29"}]
- apiVersion: ebbtide.dev/v1alpha1
  kind: NodeRotationPolicy
  metadata: {name: web}
  spec:
    nodeSelector: {matchLabels: {pool: web}}
    windows: [office-hours, holidays]
    retire: {method: DeleteNode}
    priority: 10
    expireAfter: 30d
    budget: {maxConcurrent: 3, maxUnavailable: 5}
    gates: [{name: errors, prometheus: {url: "http://prometheus:9090", query: "errors > 1"}}]
- apiVersion: ebbtide.dev/v1alpha1
  kind: NodeRotationPolicy
  metadata: {name: web-legacy}
  spec:
    nodeSelector: {matchLabels: {pool: web}}
    windows: [office-hours, holidays]
    retire: {method: DeleteNode}
    expireAfter: 90d
    budget: {maxConcurrent: 5, maxUnavailable: 5}
- apiVersion: ebbtide.dev/v1alpha1
  kind: NodeRotationPolicy
  metadata: {name: batch}
  spec:
    nodeSelector: {matchLabels: {pool: batch}}
    windows: [nightly]
    retire: {method: Karpenter}
    expireAfter: 30d
    empty: {after: 10m}
    drain: {protectedPods: Wait}
- apiVersion: ebbtide.dev/v1alpha1
  kind: NodeRotationPolicy
  metadata: {name: trial}
  spec:
    nodeSelector: {matchLabels: {pool: spare}}
    windows: [office-hours, holidays]
    retire: {method: DeleteNode}
    dryRun: true
    expireAfter: 7d
- apiVersion: ebbtide.dev/v1alpha1
  kind: NodeRotationPolicy
  metadata: {name: fleet}
  spec:
    allNodes: true
    budget: {maxConcurrent: 5}
- apiVersion: ebbtide.dev/v1alpha1
  kind: ClusterPodCleanupPolicy
  metadata: {name: finished}
  spec:
    ttlAfterFinished: 1d
    windows: [always]
- apiVersion: ebbtide.dev/v1alpha1
  kind: ClusterPodCleanupPolicy
  metadata: {name: sandboxes}
  spec:
    namespaceSelector: {matchLabels: {tier: sandbox}}
    ttlAfterFinished: 1h
    windows: [always]
- apiVersion: ebbtide.dev/v1alpha1
  kind: PodCleanupPolicy
  metadata: {name: evicted, namespace: shop}
  spec:
    reasons: [Evicted]
    ttlAfterFinished: 1h
    windows: [nightly]
    budget: {maxPerWindow: 100}
- apiVersion: ebbtide.dev/v1alpha1
  kind: DisruptionPause
  metadata: {name: inc-7, creationTimestamp: "2027-01-05T08:00:00Z"}
  spec:
    reason: "INC-7 \e[2J\tdisk\nfull"
    until: "2027-01-05T11:00:00Z"
    policies: [batch]
  status: {conditions: [{type: Acknowledged, status: "True", reason: Paused, message: "", lastTransitionTime: "2027-01-05T08:00:01Z"}]}
- apiVersion: ebbtide.dev/v1alpha1
  kind: NodeRotation
  metadata: {name: web-1-abc}
  spec:
    {nodeName: web-1, nodeUID: web-1, policy: web, trigger: Expired}
  status: {phase: Draining, message: "2 pods are left", startedAt: "2027-01-05T08:56:00Z"}
- apiVersion: ebbtide.dev/v1alpha1
  kind: NodeRotation
  metadata: {name: batch-2-def}
  spec:
    {nodeName: batch-2, nodeUID: batch-2, policy: batch, trigger: Expired}
  status: {phase: Waiting, message: "waits for 1 protected pod", startedAt: "2027-01-05T01:00:00Z"}
- apiVersion: v1
  kind: Node
  metadata: {name: control-1, uid: control-1, creationTimestamp: "2026-01-01T00:00:00Z", labels: {node-role.kubernetes.io/control-plane: ""}}
  spec: {}
  status: {conditions: [{type: Ready, status: "True"}]}
- apiVersion: v1
  kind: Node
  metadata: {name: web-1, uid: web-1, creationTimestamp: "2026-11-01T00:00:00Z", labels: {pool: web, ebbtide.dev/rotation: web-1-abc}}
  spec: {unschedulable: true}
  status: {conditions: [{type: Ready, status: "True"}]}
- apiVersion: v1
  kind: Node
  metadata: {name: web-2, uid: web-2, creationTimestamp: "2026-11-02T00:00:00Z", labels: {pool: web}, annotations: {ebbtide.dev/do-not-disrupt: "true"}}
  spec: {}
  status: {conditions: [{type: Ready, status: "True"}]}
- apiVersion: v1
  kind: Node
  metadata: {name: web-3, uid: web-3, creationTimestamp: "2026-11-03T00:00:00Z", labels: {pool: web}}
  spec: {}
  status: {conditions: [{type: Ready, status: "True"}]}
- apiVersion: v1
  kind: Node
  metadata: {name: web-4, uid: web-4, creationTimestamp: "2026-11-04T00:00:00Z", labels: {pool: web}}
  spec: {}
  status: {conditions: [{type: Ready, status: "True"}]}
- apiVersion: v1
  kind: Node
  metadata: {name: web-5, uid: web-5, creationTimestamp: "2026-11-05T00:00:00Z", labels: {pool: web}}
  spec: {}
  status: {conditions: [{type: Ready, status: "True"}]}
- apiVersion: v1
  kind: Node
  metadata: {name: web-6, uid: web-6, creationTimestamp: "2027-01-01T00:00:00Z", labels: {pool: web}}
  spec: {}
  status: {conditions: [{type: Ready, status: "True"}]}
- apiVersion: v1
  kind: Node
  metadata: {name: batch-1, uid: batch-1, creationTimestamp: "2026-12-01T00:00:00Z", labels: {pool: batch},
    ownerReferences: [{apiVersion: karpenter.sh/v1, kind: NodeClaim, name: batch-1, uid: claim-batch-1}]}
  spec: {}
  status: {conditions: [{type: Ready, status: "True"}]}
- apiVersion: v1
  kind: Node
  metadata: {name: batch-2, uid: batch-2, creationTimestamp: "2026-11-30T00:00:00Z", labels: {pool: batch, ebbtide.dev/rotation: batch-2-def},
    ownerReferences: [{apiVersion: karpenter.sh/v1, kind: NodeClaim, name: batch-2, uid: claim-batch-2}]}
  spec: {unschedulable: true}
  status: {conditions: [{type: Ready, status: "True"}]}
- apiVersion: v1
  kind: Node
  metadata: {name: spare-1, uid: spare-1, creationTimestamp: "2026-12-01T00:00:00Z", labels: {pool: spare}}
  spec: {}
  status: {conditions: [{type: Ready, status: "True"}]}
- {apiVersion: karpenter.sh/v1, kind: NodeClaim, metadata: {name: batch-1, creationTimestamp: "2026-12-01T00:00:00Z"}, spec: {expireAfter: 852h}}
- {apiVersion: karpenter.sh/v1, kind: NodeClaim, metadata: {name: batch-2, creationTimestamp: "2026-12-01T00:00:00Z"}, spec: {expireAfter: Never}}
- {apiVersion: v1, kind: Namespace, metadata: {name: shop}}
- apiVersion: policy/v1
  kind: PodDisruptionBudget
  metadata: {name: db, namespace: shop}
  spec: {selector: {matchLabels: {app: db}}}
  status: {disruptionsAllowed: 0, currentHealthy: 2, desiredHealthy: 2, expectedPods: 3}
- apiVersion: v1
  kind: Pod
  metadata: {name: db-0, namespace: shop, uid: db-0, creationTimestamp: "2027-01-01T00:00:00Z", labels: {app: db},
    ownerReferences: [{apiVersion: v1, kind: StatefulSet, name: db, uid: db, controller: true}]}
  spec: {nodeName: web-2}
  status: {phase: Running, conditions: [{type: Ready, status: "True"}]}
- apiVersion: v1
  kind: Pod
  metadata: {name: cart-a, namespace: shop, uid: cart-a, creationTimestamp: "2027-01-01T00:00:00Z", annotations: {ebbtide.dev/window: nightly},
    ownerReferences: [{apiVersion: v1, kind: ReplicaSet, name: cart, uid: cart, controller: true}]}
  spec: {nodeName: web-2}
  status: {phase: Running, conditions: [{type: Ready, status: "True"}]}
- apiVersion: v1
  kind: Pod
  metadata: {name: cart-b, namespace: shop, uid: cart-b, creationTimestamp: "2027-01-01T00:00:00Z",
    ownerReferences: [{apiVersion: v1, kind: ReplicaSet, name: cart, uid: cart, controller: true}]}
  spec: {nodeName: web-3}
  status: {phase: Running, conditions: [{type: Ready, status: "True"}]}
- apiVersion: v1
  kind: Pod
  metadata: {name: debug, namespace: shop, uid: debug, creationTimestamp: "2027-01-01T00:00:00Z"}
  spec: {nodeName: web-6}
  status: {phase: Running, conditions: [{type: Ready, status: "True"}]}
- apiVersion: v1
  kind: Pod
  metadata: {name: train-x, namespace: shop, uid: train-x, creationTimestamp: "2027-01-01T00:00:00Z",
    ownerReferences: [{apiVersion: v1, kind: Job, name: train, uid: train, controller: true}]}
  spec: {nodeName: batch-2}
  status: {phase: Running, conditions: [{type: Ready, status: "True"}]}
- apiVersion: v1
  kind: Pod
  metadata: {name: cart-c, namespace: shop, uid: cart-c, creationTimestamp: "2027-01-01T00:00:00Z",
    ownerReferences: [{apiVersion: v1, kind: ReplicaSet, name: cart, uid: cart, controller: true}]}
  spec: {nodeName: batch-1}
  status: {phase: Running, conditions: [{type: Ready, status: "True"}]}
- apiVersion: v1
  kind: Pod
  metadata: {name: cart-evicted, namespace: shop, uid: cart-evicted, creationTimestamp: "2027-01-01T00:00:00Z",
    ownerReferences: [{apiVersion: v1, kind: ReplicaSet, name: cart, uid: cart, controller: true}]}
  spec: {nodeName: web-3}
  status: {phase: Failed, reason: Evicted, containerStatuses: [{state: {terminated: {finishedAt: "2027-01-05T06:00:00Z"}}}]}
- apiVersion: v1
  kind: Pod
  metadata: {name: once, namespace: shop, uid: once, creationTimestamp: "2027-01-01T00:00:00Z"}
  spec: {nodeName: web-3}
  status: {phase: Succeeded, containerStatuses: [{state: {terminated: {finishedAt: "2027-01-05T06:00:00Z"}}}]}
- apiVersion: v1
  kind: Pod
  metadata: {name: kept, namespace: shop, uid: kept, creationTimestamp: "2027-01-01T00:00:00Z", annotations: {ebbtide.dev/keep: "true"}}
  spec: {nodeName: web-3}
  status: {phase: Succeeded, containerStatuses: [{state: {terminated: {finishedAt: "2027-01-02T06:00:00Z"}}}]}
- apiVersion: v1
  kind: Pod
  metadata: {name: step, namespace: shop, uid: step, creationTimestamp: "2027-01-01T00:00:00Z",
    ownerReferences: [{apiVersion: v1, kind: Workflow, name: etl, uid: etl, controller: true}]}
  spec: {nodeName: web-3}
  status: {phase: Succeeded, containerStatuses: [{state: {terminated: {finishedAt: "2027-01-02T06:00:00Z"}}}]}
