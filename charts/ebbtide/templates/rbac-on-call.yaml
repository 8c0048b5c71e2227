{{- if .Values.rbac.onCall.enabled }}
{{- $name := printf "%s-on-call" (include "ebbtide.name" .) -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels: {{- include "ebbtide.labels" . | nindent 4 }}
rules:
# status, explain and forecast run the planner, so they read what it reads.
{{ include "ebbtide.plannerRules" "list, watch" }}
- apiGroups: [batch]
  resources: [cronjobs]
  verbs: [list, watch]
{{ include "ebbtide.selectorRules" . }}
- apiGroups: [karpenter.sh]
  resources: [nodeclaims, nodepools]
  verbs: [list, watch]
- apiGroups: [ebbtide.dev]
  resources: {{ include "ebbtide.resources" . }}
  verbs: [list, watch]
- apiGroups: [internal.ebbtide.dev]
  resources: [ledgers]
  verbs: [list, watch]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [ebbtide]
  verbs: [get]
- apiGroups: [ebbtide.dev]
  resources: [disruptionpauses]
  verbs: [get, create, delete]
{{- with .Values.rbac.onCall.subjects }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
  labels: {{- include "ebbtide.labels" $ | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ $name }}
subjects: {{- toYaml . | nindent 0 }}
{{- end }}
{{- end }}
