{{- /*
Helm refuses a manifest with a kind that the cluster doesn't know yet. So the install that brings the
CRDs makes the windows and policies in a hook, and the next upgrade adopts them as ordinary objects.

Helm doesn't track what a hook made, and Helm 3 doesn't patch a custom object as it adopts it. Until
they are adopted, further hooks therefore delete those that leave the values or the cluster, and
replace those that change. The annotation below marks them, and holds a checksum of the spec.

`helm template` has no cluster to look up, and always gives ordinary objects.
*/}}
{{- $mark := "ebbtide.dev/first-install" }}
{{- $kinds := dict "MaintenanceWindow" .Values.windows "NodeRotationPolicy" .Values.nodeRotationPolicies "ClusterPodCleanupPolicy" .Values.clusterPodCleanupPolicies "PodCleanupPolicy" .Values.podCleanupPolicies }}
{{- $early := false }}
{{- range $kind, $specs := $kinds }}
  {{- $known := $.Capabilities.APIVersions.Has (printf "ebbtide.dev/v1alpha1/%s" $kind) }}
  {{- $first := and $specs $.Values.crds.enabled (not $known) (lookup "v1" "Namespace" "" "kube-system") }}

  {{- range $key, $spec := $specs }}
    {{- $object := dict "root" $ "kind" $kind "key" $key "spec" $spec }}
    {{- if kindIs "invalid" $spec }}
    {{- else if $first }}
      {{- $early = true }}
      {{- $hook := dict "helm.sh/hook" "post-install,post-upgrade,post-rollback" $mark (toJson $spec | sha256sum) }}
      {{- include "ebbtide.object" (set $object "annotations" $hook) }}
      {{- include "ebbtide.removal" (set $object "event" "pre-delete") }}
    {{- else }}
      {{- include "ebbtide.object" $object }}
    {{- end }}
  {{- end }}

  {{- if and $known $.Release.IsUpgrade }}
    {{- range (lookup "ebbtide.dev/v1alpha1" $kind "" "").items }}
      {{- $checksum := dig "annotations" $mark "" .metadata }}
      {{- $owner := list (dig "annotations" "meta.helm.sh/release-name" "" .metadata) (dig "annotations" "meta.helm.sh/release-namespace" "" .metadata) }}
      {{- if and $checksum (deepEqual $owner (list $.Release.Name $.Release.Namespace)) }}
        {{- $key := list .metadata.namespace .metadata.name | compact | join "/" }}
        {{- $object := dict "root" $ "kind" $kind "key" $key "spec" (get $specs $key) }}
        {{- if not $object.spec }}
          {{- include "ebbtide.removal" (set $object "event" "pre-upgrade") }}
        {{- else if ne $checksum (toJson $object.spec | sha256sum) }}
          {{- include "ebbtide.object" (set $object "annotations" (dict "helm.sh/hook" "pre-upgrade")) }}
        {{- end }}
      {{- end }}
    {{- end }}
  {{- end }}
{{- end }}
{{- if $early }}{{ include "ebbtide.awaitCRDs" . }}{{ end }}
