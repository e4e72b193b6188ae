apiVersion: v1
kind: Service
metadata:
  {{- include "queue-steward.metadata" (list . "queue-steward-metrics") | nindent 2 }}
    app.kubernetes.io/component: metrics
spec:
  selector:
    app.kubernetes.io/name: queue-steward
  ports:
    - {name: http, port: 8080, targetPort: 8080}
{{- if .Values.monitoring.enabled }}
{{- range $kind, $spec := .Files.Get "generated/monitoring.yaml" | fromYaml }}
---
apiVersion: monitoring.coreos.com/v1
kind: {{ $kind }}
metadata:
  {{- include "queue-steward.metadata" (list $ "queue-steward") | nindent 2 }}
    {{- with $.Values.monitoring.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  {{- toYaml $spec | nindent 2 }}
{{- end }}
{{- end }}
