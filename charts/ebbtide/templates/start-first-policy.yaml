{{- if and (include "ebbtide.features" . | fromYaml).startFirst (include "ebbtide.hasAdmissionPolicies" .) }}
{{- $account := include "ebbtide.name" . -}}
{{ include "ebbtide.podPatchPolicy" (dict "root" . "name" (printf "%s-start-first" $account) "account" $account) }}
{{- end }}
