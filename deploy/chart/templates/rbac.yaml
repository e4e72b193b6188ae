{{- $rules := .Files.Get "generated/rules.yaml" | fromYaml }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "queue-steward.metadata" (list . "queue-steward") | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: queue-steward
  labels:
    {{- include "queue-steward.labels" . | nindent 4 }}
rules:
  {{- toYaml $rules.cluster | nindent 2 }}
  {{- if .Values.webhooks.enabled }}
  {{- toYaml $rules.clusterForCertificate | nindent 2 }}
  {{- end }}
  {{- with .Values.kueue.configMapName }}
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [{{ quote . }}]
    verbs: [list, watch]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: queue-steward
  labels:
    {{- include "queue-steward.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: queue-steward}
subjects:
  - {kind: ServiceAccount, name: queue-steward, namespace: {{ quote .Release.Namespace }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "queue-steward.metadata" (list . "queue-steward") | nindent 2 }}
rules:
  {{- toYaml $rules.namespace | nindent 2 }}
  {{- if .Values.webhooks.enabled }}
  {{- toYaml $rules.namespaceForCertificate | nindent 2 }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "queue-steward.metadata" (list . "queue-steward") | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: queue-steward}
subjects:
  - {kind: ServiceAccount, name: queue-steward, namespace: {{ quote .Release.Namespace }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: queue-steward-viewer
  labels:
    {{- include "queue-steward.labels" . | nindent 4 }}
rules:
  {{- toYaml $rules.viewer | nindent 2 }}
