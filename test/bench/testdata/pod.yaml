apiVersion: v1
kind: Pod
metadata:
  name: pattern
  namespace: default
  labels:
    app.kubernetes.io/name: service
    app.kubernetes.io/component: server
    app.kubernetes.io/part-of: shop
    app.kubernetes.io/version: 1.42.7
  annotations:
    checksum/config: 3f79bb7b435b05321651daefd374cdc681dc06faa65e374e38337b88ca046dea
    prometheus.io/scrape: "true"
    prometheus.io/port: "9090"
spec:
  nodeSelector: {pool: general}
  securityContext: {runAsNonRoot: true, runAsUser: 1000, fsGroup: 1000}
  containers:
  - name: server
    image: example.com/shop/service:1.42.7
    args: [serve, --config=/etc/service/config.yaml, --log-format=json]
    ports: [{name: http, containerPort: 8080}, {name: metrics, containerPort: 9090}]
    env:
    - {name: LOG_LEVEL, value: info}
    - {name: DATABASE_HOST, value: postgres.data.svc.cluster.local}
    - {name: CACHE_HOST, value: redis.data.svc.cluster.local}
    - {name: TRACE_ENDPOINT, value: "http://collector.observability.svc.cluster.local:4317"}
    - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
    - {name: DATABASE_PASSWORD, valueFrom: {secretKeyRef: {name: database, key: password}}}
    resources:
      requests: {cpu: 250m, memory: 512Mi}
      limits: {memory: 1Gi}
    readinessProbe: {httpGet: {path: /readyz, port: http}}
    livenessProbe: {httpGet: {path: /healthz, port: http}}
    volumeMounts: [{name: config, mountPath: /etc/service}, {name: scratch, mountPath: /tmp}]
  volumes:
  - {name: config, configMap: {name: service}}
  - {name: scratch, emptyDir: {}}
status:
  phase: Running
  hostIP: 10.0.0.1
  podIP: 10.128.0.1
  startTime: "2026-01-01T00:00:00Z"
  conditions:
  - {type: Ready, status: "True", lastTransitionTime: "2026-01-01T00:00:09Z"}
  - {type: PodReadyToStartContainers, status: "True", lastTransitionTime: "2026-01-01T00:00:02Z"}
  - {type: Initialized, status: "True", lastTransitionTime: "2026-01-01T00:00:00Z"}
  - {type: ContainersReady, status: "True", lastTransitionTime: "2026-01-01T00:00:09Z"}
  - {type: PodScheduled, status: "True", lastTransitionTime: "2026-01-01T00:00:00Z"}
  containerStatuses:
  - name: server
    ready: true
    started: true
    restartCount: 0
    image: example.com/shop/service:1.42.7
    imageID: example.com/shop/service@sha256:9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08
    containerID: containerd://60303ae22b998861bce3b28f33eec1be758a213c86c93c076dbe9f558c11c752
    state: {running: {startedAt: "2026-01-01T00:00:02Z"}}
