{{/* The features in values, and those that the policies in values need, as YAML. */}}
{{- define "ebbtide.features" -}}
{{- $on := deepCopy .Values.features -}}
{{- $secrets := $on.secrets | default list -}}
{{- range $spec := values .Values.nodeRotationPolicies | compact -}}
  {{- $method := dig "retire" "method" "" $spec -}}
  {{- $kubeconfig := dig "retire" "kubeconfigSecretRef" "name" "" $spec -}}
  {{- $needs := dict
    "karpenter" (eq $method "Karpenter")
    "deleteNode" (eq $method "DeleteNode")
    "clusterAPI" (and (eq $method "ClusterAPI") (not $kubeconfig))
    "jobs" (or (eq $method "Job") (dig "drain" "beforeDrain" "" $spec))
    "surge" (dig "surge" "enabled" false $spec)
    "startFirst" (dig "drain" "startFirst" false $spec)
    "restart" (eq (dig "drain" "singleReplica" "" $spec) "Restart")
    "forceDelete" (has "PodDisruptionBudgets" (dig "hardExpiry" "overrides" list $spec)) -}}
  {{- range $feature, $needed := $needs }}{{ if $needed }}{{ $_ := set $on $feature true }}{{ end }}{{ end -}}
  {{- $secrets = append $secrets $kubeconfig -}}
  {{- range $spec.gates }}{{ $secrets = append $secrets (dig "secretRef" "name" "" .) }}{{ end -}}
{{- end -}}
{{- range $spec := concat (values .Values.clusterPodCleanupPolicies) (values .Values.podCleanupPolicies) | compact -}}
  {{- $_ := set $on "podCleanup" true -}}
  {{- $secrets = append $secrets (dig "idle" "prometheus" "secretRef" "name" "" $spec) -}}
{{- end -}}
{{- set $on "secrets" (compact $secrets | uniq | sortAlpha) | toYaml -}}
{{- end }}
