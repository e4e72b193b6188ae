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
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "queue-steward.metadata" (list . "queue-steward-self-signed") | nindent 2 }}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "queue-steward.metadata" (list . "queue-steward-ca") | nindent 2 }}
spec:
  isCA: true
  commonName: queue-steward-ca
  duration: 87600h
  secretName: queue-steward-ca
  privateKey: {rotationPolicy: Never}
  issuerRef: {kind: Issuer, name: queue-steward-self-signed}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "queue-steward.metadata" (list . "queue-steward-ca") | nindent 2 }}
spec:
  ca: {secretName: queue-steward-ca}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "queue-steward.metadata" (list . "queue-steward-webhook") | nindent 2 }}
spec:
  dnsNames: [queue-steward-webhook.{{ .Release.Namespace }}.svc]
  secretName: queue-steward-webhook-cert
  issuerRef: {kind: Issuer, name: queue-steward-ca}
{{- range $kind, $webhooks := .Files.Get "generated/webhooks.yaml" | fromYaml }}
{{- range $webhooks }}
{{- $_ := set .clientConfig.service "namespace" $.Release.Namespace }}
{{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: {{ $kind }}
metadata:
  name: queue-steward
  labels:
    {{- include "queue-steward.labels" $ | nindent 4 }}
  annotations:
    cert-manager.io/inject-ca-from: {{ $.Release.Namespace }}/queue-steward-webhook
webhooks:
  {{- toYaml $webhooks | nindent 2 }}
{{- end }}
{{- end }}
