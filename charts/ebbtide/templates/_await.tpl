{{/*
Helm runs hooks the moment the CRDs are created, before the API server serves them, and waits only for Jobs.
So this Job comes first. It fails, and is retried, until every kind can be listed.
*/}}
{{- define "ebbtide.awaitCRDs" }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ include "ebbtide.name" . }}-await-crds
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "ebbtide.labels" . | nindent 4 }}
  annotations:
    helm.sh/hook: post-install,post-upgrade
    helm.sh/hook-weight: "-1"
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 4
  template:
    metadata:
      {{- $own := dict "app.kubernetes.io/component" "await-crds" }}
      labels: {{- merge $own (include "ebbtide.labels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      annotations: {{- toYaml .Values.podAnnotations | nindent 8 }}
    spec:
      serviceAccountName: {{ include "ebbtide.name" . }}
      restartPolicy: Never
      {{- include "ebbtide.podSettings" . | nindent 6 }}
      tolerations: {{- toYaml .Values.tolerations | nindent 8 }}
      containers:
      - name: await-crds
        {{- include "ebbtide.containerSettings" . | nindent 8 }}
        args: [status]
{{- end }}
