{{/* One window or policy. Takes root, kind, key (NAME or NAMESPACE/NAME), spec and annotations. */}}
{{- define "ebbtide.object" }}
---
apiVersion: ebbtide.dev/v1alpha1
kind: {{ .kind }}
metadata:
  name: {{ base .key | quote }}
  {{- if contains "/" .key }}
  namespace: {{ dir .key | quote }}
  {{- end }}
  {{- $labels := include "ebbtide.labels" .root | fromYaml }}
  {{- $annotations := .annotations | default dict }}
  {{- if $annotations }}
  {{- /* Helm doesn't mark what a hook makes as the release's, and adopts only what is so marked. */}}
  {{- $_ := set $labels "app.kubernetes.io/managed-by" "Helm" }}
  {{- $owner := dict "meta.helm.sh/release-name" .root.Release.Name "meta.helm.sh/release-namespace" .root.Release.Namespace }}
  annotations: {{- merge $owner $annotations | toYaml | nindent 4 }}
  {{- end }}
  labels: {{- toYaml $labels | nindent 4 }}
spec: {{- toYaml .spec | nindent 2 }}
{{- end }}

{{/* A hook that deletes an object: Helm swaps it for one that allows nothing, and then deletes that. Also takes event. */}}
{{- define "ebbtide.removal" }}
{{- $spec := dict "dryRun" true "windows" (list "always") }}
{{- if eq .kind "NodeRotationPolicy" }}{{ $_ := set $spec "allNodes" true }}{{ end }}
{{- if eq .kind "MaintenanceWindow" }}{{ $spec = dict "deny" (list (dict "schedule" "@daily" "duration" "1d")) }}{{ end }}
{{- /* Windows go first, which closes their policies before a cap on those is lifted. */}}
{{- $hook := dict "helm.sh/hook" .event "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" "helm.sh/hook-weight" (eq .kind "MaintenanceWindow" | ternary "-1" "0") }}
{{- include "ebbtide.object" (dict "root" .root "kind" .kind "key" .key "spec" $spec "annotations" $hook) }}
{{- end }}
