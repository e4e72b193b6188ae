# Where kustomize fills in $(STEWARD_NAMESPACE), beside annotations.
varReference:
  - kind: Certificate
    group: cert-manager.io
    path: spec/dnsNames
