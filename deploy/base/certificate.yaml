# The webhooks trust a CA that outlives the serving certificate. A self-signed one would be
# distrusted at each renewal, until the kubelet had brought the new pair to the pods.
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: queue-steward-self-signed
  namespace: queue-steward
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: queue-steward-ca
  namespace: queue-steward
spec:
  isCA: true
  commonName: queue-steward-ca
  duration: 87600h
  secretName: queue-steward-ca
  # Certificates that it has signed must stay valid when it is renewed.
  privateKey: {rotationPolicy: Never}
  issuerRef: {kind: Issuer, name: queue-steward-self-signed}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: queue-steward-ca
  namespace: queue-steward
spec:
  ca: {secretName: queue-steward-ca}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: queue-steward-webhook
  namespace: queue-steward
spec:
  dnsNames: [queue-steward-webhook.$(STEWARD_NAMESPACE).svc]
  secretName: queue-steward-webhook-cert
  issuerRef: {kind: Issuer, name: queue-steward-ca}
