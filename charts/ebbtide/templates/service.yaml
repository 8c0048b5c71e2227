apiVersion: v1
kind: Service
metadata:
  name: {{ include "ebbtide.name" . }}-metrics
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- merge (include "ebbtide.selector" . | fromYaml) .Values.commonLabels | toYaml | nindent 4 }}
spec:
  # Headless, since only the leader has the gauges: scrape each pod.
  clusterIP: None
  # A replica with a stale cache is not ready, and its metrics are what says so.
  publishNotReadyAddresses: true
  selector: {{- include "ebbtide.selector" . | nindent 4 }}
  ports:
  - {name: metrics, port: 8080, targetPort: metrics}
