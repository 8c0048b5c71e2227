# KWOK plays a delayed stage even if the object has since stopped matching it.
# So each patch carries the resourceVersion that it was chosen for, and cannot
# overwrite a status that a test wrote meanwhile.
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata: {name: node-joins}
spec:
  resourceRef: {apiGroup: v1, kind: Node}
  selector:
    matchExpressions:
    # Only once: a node that a test makes NotReady stays so.
    - jq: {key: '.status.conditions.[] | select(.type == "Ready") | .status', operator: DoesNotExist}
  steps:
  - patch:
      subresource: status
      type: strategic
      template: |
        metadata: {resourceVersion: {{ Quote .metadata.resourceVersion }} }
        status:
          phase: Running
          conditions:
          - type: Ready
            status: "True"
            reason: KubeletReady
            lastHeartbeatTime: {{ Quote Now }}
            lastTransitionTime: {{ Quote Now }}
          nodeInfo:
            bootID: {{ Quote (or .status.nodeInfo.bootID .metadata.uid) }}
---
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata: {name: pod-starts}
spec:
  resourceRef: {apiGroup: v1, kind: Pod}
  selector:
    matchExpressions:
    - jq: {key: .status.phase, operator: In, values: [Pending]}
    - jq: {key: .metadata.deletionTimestamp, operator: DoesNotExist}
    - jq: {key: '.metadata.annotations["test.ebbtide.dev/unmanaged"]', operator: DoesNotExist}
  delay:
    durationMilliseconds: 300
    durationFrom:
      jq: {expression: '.metadata.annotations["test.ebbtide.dev/start-after"]'}
  steps:
  - patch:
      subresource: status
      type: strategic
      template: |
        {{ $now := Quote Now }}
        metadata: {resourceVersion: {{ Quote .metadata.resourceVersion }} }
        status:
          phase: Running
          startTime: {{ $now }}
          conditions:
          {{ range list "Initialized" "ContainersReady" "Ready" }}
          - {type: {{ . }}, status: "True", lastTransitionTime: {{ $now }} }
          {{ end }}
          initContainerStatuses:
          {{ range .spec.initContainers }}
          - name: {{ Quote .name }}
            image: {{ Quote .image }}
            ready: true
            {{ if eq (toString .restartPolicy) "Always" }}
            started: true
            state: {running: {startedAt: {{ $now }} } }
            {{ else }}
            state: {terminated: {exitCode: 0, reason: Completed, startedAt: {{ $now }}, finishedAt: {{ $now }} } }
            {{ end }}
          {{ end }}
          containerStatuses:
          {{ range .spec.containers }}
          - name: {{ Quote .name }}
            image: {{ Quote .image }}
            ready: true
            started: true
            state: {running: {startedAt: {{ $now }} } }
          {{ end }}
---
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata: {name: pod-finishes}
spec:
  resourceRef: {apiGroup: v1, kind: Pod}
  selector:
    matchExpressions:
    - jq: {key: '.metadata.annotations["test.ebbtide.dev/run-for"]', operator: Exists}
    - jq: {key: .status.phase, operator: In, values: [Running]}
    - jq: {key: .metadata.deletionTimestamp, operator: DoesNotExist}
    - jq: {key: '.metadata.annotations["test.ebbtide.dev/unmanaged"]', operator: DoesNotExist}
  delay:
    durationFrom:
      jq: {expression: '.metadata.annotations["test.ebbtide.dev/run-for"]'}
  steps:
  - patch:
      subresource: status
      type: strategic
      template: |
        {{ $now := Quote Now }}
        {{ $started := Quote .status.startTime }}
        {{ $exit := get .metadata.annotations "test.ebbtide.dev/exit" }}
        {{ $code := ternary 1 (atoi $exit) (eq $exit "Failed") }}
        metadata: {resourceVersion: {{ Quote .metadata.resourceVersion }} }
        status:
          phase: {{ if $code }}Failed{{ else }}Succeeded{{ end }}
          conditions:
          {{ range list "ContainersReady" "Ready" }}
          - {type: {{ . }}, status: "False", reason: {{ if $code }}PodFailed{{ else }}PodCompleted{{ end }}, lastTransitionTime: {{ $now }} }
          {{ end }}
          {{ range $field, $containers := dict "containerStatuses" .spec.containers "initContainerStatuses" .spec.initContainers }}
          {{ $own := ternary $code 0 (eq $field "containerStatuses") }}
          {{ $field }}:
          {{ range $containers }}
          - name: {{ Quote .name }}
            image: {{ Quote .image }}
            ready: false
            started: false
            state:
              terminated:
                exitCode: {{ $own }}
                reason: {{ if $own }}Error{{ else }}Completed{{ end }}
                startedAt: {{ $started }}
                finishedAt: {{ $now }}
          {{ end }}
          {{ end }}
---
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata: {name: pod-goes}
spec:
  resourceRef: {apiGroup: v1, kind: Pod}
  selector:
    matchExpressions:
    # With no grace left the API server removes the pod itself, and a late
    # delete by name could hit its successor.
    - jq: {key: '.metadata | select(.deletionGracePeriodSeconds > 0) | .name', operator: Exists}
  delay:
    durationMilliseconds: 300
    durationFrom:
      jq: {expression: '.metadata.annotations["test.ebbtide.dev/stop-after"]'}
  steps:
  - delete: true
