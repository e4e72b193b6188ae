# All fail open: while queue-steward is down, objects are admitted as they were sent.
# The operator sets each caBundle, unless OLM does.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: queue-steward
webhooks:
  - name: mutate-notebook.queue-steward.io
    clientConfig:
      service:
        name: queue-steward-webhook
        namespace: queue-steward
        path: /mutate-notebook
        port: 443
    admissionReviewVersions: [v1]
    failurePolicy: Ignore
    sideEffects: None
    timeoutSeconds: 2
    # A later webhook may name a profile, or change what we injected.
    reinvocationPolicy: IfNeeded
    rules:
      - apiGroups: [kubeflow.org]
        apiVersions: [v1]
        resources: [notebooks]
        operations: [CREATE, UPDATE]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: queue-steward
webhooks:
  - name: warn-queue.queue-steward.io
    clientConfig:
      service:
        name: queue-steward-webhook
        namespace: queue-steward
        path: /warn-queue
        port: 443
    admissionReviewVersions: [v1]
    failurePolicy: Ignore
    sideEffects: None
    timeoutSeconds: 2
    objectSelector:
      matchExpressions:
        - key: kueue.x-k8s.io/queue-name
          operator: Exists
    rules:
      # Kueue updates each pod that it admits, and must not wait for us.
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [pods]
        operations: [CREATE]
      - apiGroups: [apps]
        apiVersions: [v1]
        resources: [deployments, statefulsets]
        operations: [CREATE, UPDATE]
      - apiGroups: [batch]
        apiVersions: [v1]
        resources: [jobs]
        operations: [CREATE, UPDATE]
      - apiGroups: [kubeflow.org]
        apiVersions: [v1]
        resources: [jaxjobs, notebooks, paddlejobs, pytorchjobs, tfjobs, xgboostjobs]
        operations: [CREATE, UPDATE]
      - apiGroups: [kubeflow.org]
        apiVersions: [v1, v2beta1]
        resources: [mpijobs]
        operations: [CREATE, UPDATE]
      - apiGroups: [trainer.kubeflow.org]
        apiVersions: [v1alpha1]
        resources: [trainjobs]
        operations: [CREATE, UPDATE]
      - apiGroups: [ray.io]
        apiVersions: [v1]
        resources: [rayclusters, rayjobs, rayservices]
        operations: [CREATE, UPDATE]
      - apiGroups: [sparkoperator.k8s.io]
        apiVersions: [v1beta2]
        resources: [sparkapplications]
        operations: [CREATE, UPDATE]
      - apiGroups: [workload.codeflare.dev]
        apiVersions: [v1beta2]
        resources: [appwrappers]
        operations: [CREATE, UPDATE]
      - apiGroups: [jobset.x-k8s.io]
        apiVersions: [v1alpha2]
        resources: [jobsets]
        operations: [CREATE, UPDATE]
      - apiGroups: [leaderworkerset.x-k8s.io]
        apiVersions: [v1]
        resources: [leaderworkersets]
        operations: [CREATE, UPDATE]
