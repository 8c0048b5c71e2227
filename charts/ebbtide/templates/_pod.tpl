{{/* What the controller's pods and the release Job's pod share. */}}
{{- define "ebbtide.podSettings" -}}
enableServiceLinks: false
securityContext: {{- toYaml .Values.podSecurityContext | nindent 2 }}
{{- range $field := list "imagePullSecrets" "priorityClassName" "nodeSelector" "affinity" }}
{{- with get $.Values $field }}
{{ dict $field . | toYaml }}
{{- end }}
{{- end }}
{{- end }}

{{- define "ebbtide.containerSettings" -}}
{{- $image := .Values.image -}}
{{- if $image.digest -}}
image: {{ printf "%s@%s" $image.repository $image.digest | quote }}
{{- else -}}
image: {{ printf "%s:%v" $image.repository ($image.tag | default .Chart.AppVersion) | quote }}
{{- end }}
imagePullPolicy: {{ $image.pullPolicy }}
securityContext: {{- toYaml .Values.securityContext | nindent 2 }}
resources: {{- toYaml .Values.resources | nindent 2 }}
terminationMessagePolicy: FallbackToLogsOnError
{{- $env := .Values.controller.extraEnv }}
{{- with include "ebbtide.goMemLimit" . }}
{{- $env = prepend $env (dict "name" "GOMEMLIMIT" "value" .) }}
{{- end }}
{{- with $env }}
env: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{/* 90% of the memory limit in bytes, which leaves room for what Go doesn't count. Empty if extraEnv sets it. */}}
{{- define "ebbtide.goMemLimit" -}}
{{- $limit := get (.Values.resources.limits | default dict) "memory" -}}
{{- range .Values.controller.extraEnv }}{{ if eq .name "GOMEMLIMIT" }}{{ $limit = "" }}{{ end }}{{ end -}}
{{- if $limit -}}
{{- $units := dict "" 1 "k" 1e3 "M" 1e6 "G" 1e9 "T" 1e12 "Ki" 1024 "Mi" 1048576 "Gi" 1073741824 "Ti" 1099511627776 -}}
{{- $unit := regexFind "[kKMGT]i?$" (toString $limit) -}}
{{- mulf (trimSuffix $unit (toString $limit)) (get $units $unit) 0.9 | int64 -}}
{{- end -}}
{{- end }}
