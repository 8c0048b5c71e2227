{{- if (include "ebbtide.features" . | fromYaml).startFirst }}
{{- $account := include "ebbtide.name" . }}
{{- $name := printf "%s-start-first" $account -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels: {{- include "ebbtide.labels" . | nindent 4 }}
rules:
- apiGroups: [""]
  resources: [pods]
  verbs: [patch]
- apiGroups: [apps]
  resources: [deployments]
  verbs: [get]
{{ include "ebbtide.selectorRules" . }}
---
{{ include "ebbtide.binding" (dict "root" . "kind" "ClusterRole" "name" $name "account" $account) }}
{{- end }}
