{{- range $name := include "queue-steward.programs" . | fromJsonArray }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "queue-steward.metadata" (list $ (print $name "-metrics")) | nindent 2 }}
    app.kubernetes.io/component: metrics
spec:
  selector:
    app.kubernetes.io/name: {{ $name }}
  ports:
    - {name: http, port: 8080, targetPort: 8080}
{{- end }}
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
  {{- toYaml $spec | replace "runbook_url: " (print "runbook_url: " $.Values.monitoring.sourceUrl) | nindent 2 }}
{{- end }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "queue-steward.metadata" (list . "queue-steward-dashboard") | nindent 2 }}
    grafana_dashboard: "1"
data:
  queue-steward.json: {{ .Files.Get "generated/dashboard.json" | quote }}
{{- end }}
