apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: queue-steward
resources:
  - service-monitor.yaml
  - alerts.yaml
configMapGenerator:
  - name: queue-steward-dashboard
    files: [queue-steward.json=dashboard.json]
    options:
      disableNameSuffixHash: true
      labels: {grafana_dashboard: "1"}
labels:
  - pairs:
      app.kubernetes.io/name: queue-steward
