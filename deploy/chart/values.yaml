image:
  # No image is published. docs/guides/install.md says how to build one.
  repository: example.com/queue-steward
  # The chart's appVersion, if empty.
  tag: ""
  # Such as sha256:4f2a..., in the place of the tag.
  digest: ""
  # Kubernetes' default, if empty.
  pullPolicy: ""
imagePullSecrets: []

kueue:
  # Kueue's ConfigMap, where it is not kueue-manager-config: a Helm release named batch has
  # batch-kueue-manager-config. The operator gets the right to read ConfigMaps of this one name.
  configMapName: ""

webhooks:
  # They steer work to the right pool, keep new jobs inside Kueue, warn of missing queues and apply
  # HardwareProfiles. All fail open, and the operator makes their certificate.
  enabled: true

explainer:
  # It tells whoever waits why, in Events and metrics, and records who held what. With webhooks,
  # it also warns of a job that will never start, and answers QueueReviews.
  enabled: true
  replicas: 1
  resources:
    requests: {cpu: 10m, memory: 96Mi}
    limits: {memory: 384Mi}

monitoring:
  # A ServiceMonitor and the alerts, which need the Prometheus Operator, and a dashboard for Grafana.
  enabled: false
  # For a Prometheus that selects both by label.
  labels: {}
  # Where your copy of this project can be browsed, ending in a slash. Each alert links to its docs.
  sourceUrl: ""

crds:
  # The CRDs are upgraded with the release. The stack and the records stay when that is uninstalled.
  install: true

replicas: 2
# No CPU limit: a throttled webhook holds up whoever is creating a job.
resources:
  requests: {cpu: 10m, memory: 64Mi}
  limits: {memory: 256Mi}
# More flags of `queue-steward run`, such as --settle=5s.
extraArgs: []
# More variables, such as RUST_LOG.
env: []
podAnnotations: {}
priorityClassName: ""
nodeSelector:
  kubernetes.io/os: linux
tolerations: []
