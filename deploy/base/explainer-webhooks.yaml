apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: queue-steward-explainer
webhooks:
  # This one fails closed, or a question would be stored. It is called for nothing but our own kind.
  # From it the explainer makes the webhook that answers: see src/explainer/registration.rs.
  - name: check-review.queue-steward.io
    clientConfig:
      service:
        name: queue-steward-explainer-webhook
        namespace: queue-steward
        path: /check-review
        port: 443
    admissionReviewVersions: [v1]
    failurePolicy: Fail
    sideEffects: None
    timeoutSeconds: 10
    rules:
      - apiGroups: [queue-steward.io]
        apiVersions: [v1alpha1]
        resources: [queuereviews]
        operations: [CREATE]
  - name: warn-hopeless.queue-steward.io
    clientConfig:
      service:
        name: queue-steward-explainer-webhook
        namespace: queue-steward
        path: /warn-hopeless
        port: 443
    admissionReviewVersions: [v1]
    failurePolicy: Ignore
    sideEffects: None
    timeoutSeconds: 2
    objectSelector:
      matchExpressions:
        - key: kueue.x-k8s.io/queue-name
          operator: Exists
        # Nobody reads a warning on a Deployment's pod.
        - key: pod-template-hash
          operator: DoesNotExist
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [pods]
        operations: [CREATE]
      - apiGroups: [apps]
        apiVersions: [v1]
        resources: [deployments, statefulsets]
        operations: [CREATE]
      - apiGroups: [batch]
        apiVersions: [v1]
        resources: [jobs]
        operations: [CREATE]
      - apiGroups: [kubeflow.org]
        apiVersions: [v1]
        resources: [jaxjobs, notebooks, paddlejobs, pytorchjobs, tfjobs, xgboostjobs]
        operations: [CREATE]
      - apiGroups: [kubeflow.org]
        apiVersions: [v1, v2beta1]
        resources: [mpijobs]
        operations: [CREATE]
      - apiGroups: [trainer.kubeflow.org]
        apiVersions: [v1alpha1]
        resources: [trainjobs]
        operations: [CREATE]
      - apiGroups: [ray.io]
        apiVersions: [v1]
        resources: [rayclusters, rayjobs, rayservices]
        operations: [CREATE]
      - apiGroups: [sparkoperator.k8s.io]
        apiVersions: [v1beta2]
        resources: [sparkapplications]
        operations: [CREATE]
      - apiGroups: [workload.codeflare.dev]
        apiVersions: [v1beta2]
        resources: [appwrappers]
        operations: [CREATE]
      - apiGroups: [jobset.x-k8s.io]
        apiVersions: [v1alpha2]
        resources: [jobsets]
        operations: [CREATE]
      - apiGroups: [leaderworkerset.x-k8s.io]
        apiVersions: [v1]
        resources: [leaderworkersets]
        operations: [CREATE]
