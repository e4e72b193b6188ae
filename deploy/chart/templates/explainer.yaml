{{- if .Values.explainer.enabled }}
{{- /* A test holds this equal to deploy/base/explainer.yaml. */}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "queue-steward.metadata" (list . "queue-steward-explainer") | nindent 2 }}
spec:
  replicas: {{ .Values.explainer.replicas }}
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      app.kubernetes.io/name: queue-steward-explainer
  template:
    metadata:
      labels:
        app.kubernetes.io/name: queue-steward-explainer
      {{- with .Values.podAnnotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      serviceAccountName: queue-steward-explainer
      {{- range $field, $value := pick .Values "imagePullSecrets" "nodeSelector" "priorityClassName" "tolerations" }}
      {{- if $value }}
      {{ $field }}: {{ toJson $value }}
      {{- end }}
      {{- end }}
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: queue-steward-explainer
          image: {{ include "queue-steward.image" . | quote }}
          {{- with .Values.image.pullPolicy }}
          imagePullPolicy: {{ . }}
          {{- end }}
          args:
            - explainer
            - --leader-elect
            - --log-format=json
            - --http-bind=0.0.0.0:8080
            {{- if .Values.webhooks.enabled }}
            - --webhook-bind=0.0.0.0:9443
            - --webhook-cert-secret=queue-steward-explainer-tls
            {{- end }}
          {{- with .Values.env }}
          env: {{ toJson . }}
          {{- end }}
          ports:
            - {name: http, containerPort: 8080}
            {{- if .Values.webhooks.enabled }}
            - {name: webhook, containerPort: 9443}
            {{- end }}
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 20
            timeoutSeconds: 10
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          resources: {{ toJson .Values.explainer.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          terminationMessagePolicy: FallbackToLogsOnError
{{- end }}
