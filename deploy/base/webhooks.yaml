# All fail open: while queue-steward is down, objects are admitted as they were sent.
# The operator sets each caBundle, unless OLM does.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  # Configurations run in order of name, and this one must come before Kueue's, whatever Helm calls
  # that. OLM names the configuration after the webhook, so that has the digits too.
  name: 00-queue-steward
webhooks:
  - name: 00-label-job.queue-steward.io
    clientConfig:
      service:
        name: queue-steward-webhook
        namespace: queue-steward
        path: /label-job
        port: 443
    admissionReviewVersions: [v1]
    failurePolicy: Ignore
    sideEffects: None
    timeoutSeconds: 2
    # These two only save calls. The handler checks the same, since OLM can set neither.
    namespaceSelector:
      matchLabels:
        kueue.openshift.io/managed: "true"
    matchConditions:
      - name: no-pod-with-an-owner
        expression: request.kind.kind != 'Pod' || !has(object.metadata.ownerReferences)
    objectSelector:
      matchExpressions:
        - key: kueue.x-k8s.io/queue-name
          operator: DoesNotExist
        # Our own pods never wait for us.
        - key: app.kubernetes.io/name
          operator: NotIn
          values: [queue-steward, queue-steward-explainer]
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
        resources: [jaxjobs, paddlejobs, pytorchjobs, tfjobs, xgboostjobs]
        operations: [CREATE]
      - apiGroups: [kubeflow.org]
        apiVersions: [v2beta1]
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
---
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
  - name: steer-workload.queue-steward.io
    clientConfig:
      service:
        name: queue-steward-webhook
        namespace: queue-steward
        path: /steer-workload
        port: 443
    admissionReviewVersions: [v1]
    failurePolicy: Ignore
    sideEffects: None
    timeoutSeconds: 2
    rules:
      # Not their status, which is all that Kueue writes to admit one.
      - apiGroups: [kueue.x-k8s.io]
        apiVersions: [v1beta1, v1beta2]
        resources: [workloads]
        operations: [CREATE, UPDATE]
  # It runs after the label webhook, so a job has its queue by then.
  - name: limit-run-time.queue-steward.io
    clientConfig:
      service:
        name: queue-steward-webhook
        namespace: queue-steward
        path: /limit-run-time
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
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [pods]
        operations: [CREATE]
      - apiGroups: [batch]
        apiVersions: [v1]
        resources: [jobs]
        operations: [CREATE]
      - apiGroups: [kubeflow.org]
        apiVersions: [v1]
        resources: [jaxjobs, paddlejobs, pytorchjobs, tfjobs, xgboostjobs]
        operations: [CREATE]
      - apiGroups: [kubeflow.org]
        apiVersions: [v2beta1]
        resources: [mpijobs]
        operations: [CREATE]
      - apiGroups: [trainer.kubeflow.org]
        apiVersions: [v1alpha1]
        resources: [trainjobs]
        operations: [CREATE]
      - apiGroups: [ray.io]
        apiVersions: [v1]
        resources: [rayjobs]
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
  # Only for the jobs that were submitted under a maxRunTime.
  - name: keep-run-time.queue-steward.io
    clientConfig:
      service:
        name: queue-steward-webhook
        namespace: queue-steward
        path: /keep-run-time
        port: 443
    admissionReviewVersions: [v1]
    failurePolicy: Ignore
    sideEffects: None
    timeoutSeconds: 2
    objectSelector:
      matchExpressions:
        - key: queue-steward.io/max-run-time
          operator: Exists
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [pods]
        operations: [UPDATE]
      - apiGroups: [batch]
        apiVersions: [v1]
        resources: [jobs]
        operations: [UPDATE]
      - apiGroups: [kubeflow.org]
        apiVersions: [v1]
        resources: [jaxjobs, paddlejobs, pytorchjobs, tfjobs, xgboostjobs]
        operations: [UPDATE]
      - apiGroups: [kubeflow.org]
        apiVersions: [v2beta1]
        resources: [mpijobs]
        operations: [UPDATE]
      - apiGroups: [trainer.kubeflow.org]
        apiVersions: [v1alpha1]
        resources: [trainjobs]
        operations: [UPDATE]
      - apiGroups: [ray.io]
        apiVersions: [v1]
        resources: [rayjobs]
        operations: [UPDATE]
      - apiGroups: [sparkoperator.k8s.io]
        apiVersions: [v1beta2]
        resources: [sparkapplications]
        operations: [UPDATE]
      - apiGroups: [workload.codeflare.dev]
        apiVersions: [v1beta2]
        resources: [appwrappers]
        operations: [UPDATE]
      - apiGroups: [jobset.x-k8s.io]
        apiVersions: [v1alpha2]
        resources: [jobsets]
        operations: [UPDATE]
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
