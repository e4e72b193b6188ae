# If it is down, quota and admission go on as before.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: queue-steward-explainer
  namespace: queue-steward
spec:
  replicas: 1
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
    spec:
      serviceAccountName: queue-steward-explainer
      nodeSelector:
        kubernetes.io/os: linux
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: queue-steward-explainer
          image: queue-steward
          args:
            - explainer
            - --leader-elect
            - --log-format=json
            - --http-bind=0.0.0.0:8080
            - --webhook-bind=0.0.0.0:9443
            - --webhook-cert-secret=queue-steward-explainer-tls
          ports:
            - {name: http, containerPort: 8080}
            - {name: webhook, containerPort: 9443}
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 20
            timeoutSeconds: 10
          # It does not wait for the cache, so that a slow list cannot fail the installation.
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests: {cpu: 10m, memory: 96Mi}
            limits: {memory: 384Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          terminationMessagePolicy: FallbackToLogsOnError
---
apiVersion: v1
kind: Service
metadata:
  name: queue-steward-explainer-webhook
  namespace: queue-steward
spec:
  selector:
    app.kubernetes.io/name: queue-steward-explainer
  ports:
    - {name: webhook, port: 443, targetPort: 9443}
---
apiVersion: v1
kind: Service
metadata:
  name: queue-steward-explainer-metrics
  namespace: queue-steward
  labels:
    app.kubernetes.io/component: metrics
spec:
  selector:
    app.kubernetes.io/name: queue-steward-explainer
  ports:
    - {name: http, port: 8080, targetPort: 8080}
