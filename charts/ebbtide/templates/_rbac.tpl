{{/* Binds the Role or ClusterRole `name` to the ServiceAccount `account`, or else to that of the same name. Also takes root, kind and annotations. */}}
{{- define "ebbtide.binding" -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ .kind }}Binding
metadata:
  name: {{ .name }}
  {{- if eq .kind "Role" }}
  namespace: {{ .root.Release.Namespace | quote }}
  {{- end }}
  labels: {{- include "ebbtide.labels" .root | nindent 4 }}
  {{- with .annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ .kind }}
  name: {{ .name }}
subjects:
- kind: ServiceAccount
  name: {{ .account | default .name }}
  namespace: {{ .root.Release.Namespace | quote }}
{{- end }}

{{/* Rules for all that the planner reads in every cluster. Takes the verbs. */}}
{{- define "ebbtide.plannerRules" -}}
- apiGroups: [""]
  resources: [namespaces, nodes, persistentvolumes, pods, replicationcontrollers]
  verbs: [{{ . }}]
- apiGroups: [apps]
  resources: [deployments, replicasets, statefulsets]
  verbs: [{{ . }}]
- apiGroups: [batch]
  resources: [jobs]
  verbs: [{{ . }}]
- apiGroups: [policy]
  resources: [poddisruptionbudgets]
  verbs: [{{ . }}]
- apiGroups: [storage.k8s.io]
  resources: [volumeattachments]
  verbs: [{{ . }}]
{{- end }}

{{- define "ebbtide.resources" -}}
[clusterpodcleanuppolicies, disruptionpauses, maintenancewindows, noderotationpolicies, noderotations, podcleanuppolicies]
{{- end }}
