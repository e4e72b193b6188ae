{{/*
No name here has the release's in it. A cluster takes one queue-steward, and kueue-operator deletes
roles and webhooks that have "kueue" in their name.
*/}}

{{- define "queue-steward.labels" -}}
app.kubernetes.io/name: queue-steward
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* Takes the root context and a name. */}}
{{- define "queue-steward.metadata" -}}
name: {{ index . 1 }}
namespace: {{ (first .).Release.Namespace | quote }}
labels:
  {{- include "queue-steward.labels" (first .) | nindent 2 }}
{{- end }}

{{/* The name of each Deployment that is installed, as JSON. */}}
{{- define "queue-steward.programs" -}}
["queue-steward"{{ if .Values.explainer.enabled }}, "queue-steward-explainer"{{ end }}]
{{- end }}

{{- define "queue-steward.image" -}}
{{- if .Values.image.digest -}}
{{ .Values.image.repository }}@{{ .Values.image.digest }}
{{- else -}}
{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
{{- end -}}
{{- end }}
