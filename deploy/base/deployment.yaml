apiVersion: apps/v1
kind: Deployment
metadata:
  name: queue-steward
  namespace: queue-steward
spec:
  replicas: 2
  strategy:
    type: RollingUpdate
    # A notebook that is created while no replica answers gets no profile.
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      app.kubernetes.io/name: queue-steward
  template:
    metadata:
      labels:
        app.kubernetes.io/name: queue-steward
    spec:
      serviceAccountName: queue-steward
      nodeSelector:
        kubernetes.io/os: linux
      # No runAsUser: OpenShift assigns one from the namespace's range, and refuses any other.
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      affinity:
        podAntiAffinity:
          # Only preferred, so that a cluster of one node can run both.
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    app.kubernetes.io/name: queue-steward
      containers:
        - name: queue-steward
          image: queue-steward
          args:
            - run
            - --leader-elect
            - --log-format=json
            - --http-bind=0.0.0.0:8080
            - --webhook-bind=0.0.0.0:9443
            - --webhook-cert-secret=queue-steward-webhook-tls
          ports:
            - {name: http, containerPort: 8080}
            - {name: webhook, containerPort: 9443}
          # The probes are answered by the thread that plans, so they allow it a long plan.
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 20
            timeoutSeconds: 10
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          # No CPU limit: a throttled webhook holds up whoever is creating a job.
          resources:
            requests: {cpu: 10m, memory: 64Mi}
            limits: {memory: 256Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          terminationMessagePolicy: FallbackToLogsOnError
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: queue-steward
  namespace: queue-steward
spec:
  maxUnavailable: 1
  # Replicas that cannot start must not block a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: queue-steward
