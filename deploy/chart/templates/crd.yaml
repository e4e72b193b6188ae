{{- if .Values.crds.install }}
{{- /* Not in crds/, which Helm never upgrades. Deleting it would delete the stack. */}}
{{- $crd := .Files.Get "generated/crd.yaml" | fromYaml }}
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: {{ $crd.metadata.name }}
  labels:
    {{- include "queue-steward.labels" . | nindent 4 }}
  annotations:
    helm.sh/resource-policy: keep
spec:
  {{- toYaml $crd.spec | nindent 2 }}
{{- end }}
{{- if and .Values.crds.install .Values.explainer.enabled .Values.webhooks.enabled }}
{{- $crd := .Files.Get "generated/queue-review.yaml" | fromYaml }}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: {{ $crd.metadata.name }}
  labels:
    {{- include "queue-steward.labels" . | nindent 4 }}
spec:
  {{- toYaml $crd.spec | nindent 2 }}
{{- end }}
