# The OLM bundle and the chart's rights are made from this.
# After a change: cargo run --example manifests
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespace.yaml
  - crd.yaml
  - rbac.yaml
  - deployment.yaml
  - services.yaml
  - webhooks.yaml
  - explainer.yaml
  - explainer-rbac.yaml
  - explainer-webhooks.yaml
  - queue-review.yaml
  - usage-record.yaml
images:
  - name: queue-steward
    newName: example.com/queue-steward
    newTag: 0.1.0
labels:
  - pairs:
      app.kubernetes.io/name: queue-steward
