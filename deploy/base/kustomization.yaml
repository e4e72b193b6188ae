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
  - certificate.yaml
  - webhooks.yaml
images:
  - name: queue-steward
    newName: example.com/queue-steward
    newTag: 0.1.0
labels:
  - pairs:
      app.kubernetes.io/name: queue-steward
patches:
  - target:
      group: admissionregistration.k8s.io
    patch: |
      kind: any
      metadata:
        name: any
        annotations:
          cert-manager.io/inject-ca-from: $(STEWARD_NAMESPACE)/queue-steward-webhook
# kustomize calls vars deprecated. But replacements run before an overlay sets its namespace, and
# the webhooks, which fail open, would then be left with a certificate for the wrong name.
vars:
  - name: STEWARD_NAMESPACE
    objref: {apiVersion: v1, kind: Service, name: queue-steward-webhook}
    fieldref: {fieldPath: metadata.namespace}
configurations:
  - var-reference.yaml
