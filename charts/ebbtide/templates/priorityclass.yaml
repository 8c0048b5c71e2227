{{- if (include "ebbtide.features" . | fromYaml).surge -}}
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: ebbtide-placeholder
  labels: {{- include "ebbtide.labels" . | nindent 4 }}
description: Holds room for pods that Ebbtide is about to move, and gives way to any ordinary pod.
# Below every ordinary pod, yet above -10, under which the cluster autoscaler brings no node.
value: -1
preemptionPolicy: Never
{{- end }}
