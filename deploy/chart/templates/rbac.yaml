{{- $all := .Files.Get "generated/rules.yaml" | fromYaml }}
{{- range $name := include "queue-steward.programs" . | fromJsonArray }}
{{- $rules := get $all $name }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "queue-steward.metadata" (list $ $name) | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels:
    {{- include "queue-steward.labels" $ | nindent 4 }}
rules:
  {{- toYaml $rules.cluster | nindent 2 }}
  {{- if $.Values.webhooks.enabled }}
  {{- toYaml $rules.clusterForWebhooks | nindent 2 }}
  {{- end }}
  {{- with $.Values.kueue.configMapName }}
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [{{ quote . }}]
    verbs: [list{{ if eq $name "queue-steward" }}, watch{{ end }}]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
  labels:
    {{- include "queue-steward.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ quote $.Release.Namespace }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "queue-steward.metadata" (list $ $name) | nindent 2 }}
rules:
  {{- toYaml $rules.namespace | nindent 2 }}
  {{- if $.Values.webhooks.enabled }}
  {{- toYaml $rules.namespaceForWebhooks | nindent 2 }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "queue-steward.metadata" (list $ $name) | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ quote $.Release.Namespace }}}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: queue-steward-viewer
  labels:
    {{- include "queue-steward.labels" . | nindent 4 }}
rules:
  {{- toYaml $all.viewer | nindent 2 }}
{{- if and .Values.explainer.enabled .Values.webhooks.enabled }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: queue-steward-explainer-user
  labels:
    {{- include "queue-steward.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  {{- toYaml $all.user | nindent 2 }}
{{- end }}
