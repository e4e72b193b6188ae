{{- /* Not in crds/, which Helm never upgrades. Deleting a CRD would delete the stack, or the records. */}}
{{- $files := dict "crd" true "usage-record" .Values.explainer.enabled "queue-review" (and .Values.explainer.enabled .Values.webhooks.enabled) }}
{{- range $file, $isNeeded := $files }}
{{- if and $.Values.crds.install $isNeeded }}
{{- $crd := $.Files.Get (print "generated/" $file ".yaml") | fromYaml }}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: {{ $crd.metadata.name }}
  labels:
    {{- include "queue-steward.labels" $ | nindent 4 }}
  {{- if ne $file "queue-review" }}
  annotations:
    helm.sh/resource-policy: keep
  {{- end }}
spec:
  {{- toYaml $crd.spec | nindent 2 }}
{{- end }}
{{- end }}
