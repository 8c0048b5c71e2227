{{/* Short enough to take any suffix that the chart adds. */}}
{{- define "ebbtide.name" -}}
{{- contains "ebbtide" .Release.Name | ternary .Release.Name (printf "%s-ebbtide" .Release.Name) | trunc 50 | trimSuffix "-" -}}
{{- end }}

{{- define "ebbtide.labels" -}}
{{- $own := dict "app.kubernetes.io/name" "ebbtide" "app.kubernetes.io/instance" .Release.Name -}}
{{- merge $own .Values.commonLabels | toYaml -}}
{{- end }}

{{- define "ebbtide.selector" -}}
app.kubernetes.io/name: ebbtide
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/component: controller
{{- end }}
