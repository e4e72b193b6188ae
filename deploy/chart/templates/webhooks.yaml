{{- if .Values.webhooks.enabled }}
apiVersion: v1
kind: Service
metadata:
  {{- include "queue-steward.metadata" (list . "queue-steward-webhook") | nindent 2 }}
spec:
  selector:
    app.kubernetes.io/name: queue-steward
  ports:
    - {name: webhook, port: 443, targetPort: 9443}
{{- range (.Files.Get "generated/webhooks.yaml" | fromYaml).configurations }}
{{- range .webhooks }}
{{- $_ := set .clientConfig.service "namespace" $.Release.Namespace }}
{{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: {{ .kind }}
metadata:
  name: {{ .name }}
  labels:
    {{- include "queue-steward.labels" $ | nindent 4 }}
webhooks:
  {{- toYaml .webhooks | nindent 2 }}
{{- end }}
{{- end }}
