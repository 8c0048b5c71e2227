{{- if .Values.podDisruptionBudget.enabled -}}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "ebbtide.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "ebbtide.labels" . | nindent 4 }}
spec:
  # Unlike minAvailable, this lets a lone replica go too.
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "ebbtide.selector" . | nindent 6 }}
{{- end }}
