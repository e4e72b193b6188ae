{{- if .Values.webhooks.enabled }}
{{- range $name := include "queue-steward.programs" . | fromJsonArray }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "queue-steward.metadata" (list $ (print $name "-webhook")) | nindent 2 }}
spec:
  selector:
    app.kubernetes.io/name: {{ $name }}
  ports:
    - {name: webhook, port: 443, targetPort: 9443}
{{- range get ($.Files.Get "generated/webhooks.yaml" | fromYaml) $name }}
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
{{- end }}
