# `spec` is read by src/api/review.rs.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: queuereviews.queue-steward.io
spec:
  group: queue-steward.io
  scope: Namespaced
  names: {kind: QueueReview, listKind: QueueReviewList, plural: queuereviews, singular: queuereview}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          description: >-
            A question about the queued work of one namespace. Create it with --dry-run=server, and
            it comes back with its answer. None is ever stored.
          type: object
          required: [spec]
          properties:
            spec:
              description: Exactly one of explain, check, usage and report.
              type: object
              x-kubernetes-validations:
                - rule: "[has(self.explain), has(self.check), has(self.usage), has(self.report)].exists_one(x, x)"
                  message: give exactly one of explain, check, usage and report
                - rule: "!has(self.format) || self.format != 'Csv' || has(self.usage) || has(self.report)"
                  message: only usage and report have the format Csv
              properties:
                explain:
                  description: Why a job waits. With no field, why each one here does.
                  type: object
                  x-kubernetes-validations:
                    - rule: has(self.kind) == has(self.name)
                      message: give both kind and name, or neither
                    - rule: "!(has(self.name) && has(self.selector))"
                      message: give a name or a selector, not both
                  properties:
                    kind: {type: string, description: "Such as Job, or notebooks.kubeflow.org."}
                    name: {type: string, description: The object's name.}
                    selector: {type: string, description: "Only what has these labels, such as sweep=lr."}
                check:
                  description: Whether a job would start, wait or never run.
                  type: object
                  required: [manifest]
                  properties:
                    manifest:
                      description: A job, or a List of jobs. Any namespace that it names is ignored.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                usage:
                  description: Who has the quota of this namespace's queues.
                  type: object
                report:
                  description: What this namespace held, and how long it waited. With no field, in this month so far.
                  type: object
                  properties:
                    from: {type: string, maxLength: 40, description: "The first day, such as 2027-01-01."}
                    to: {type: string, maxLength: 40, description: The day after the last.}
                    by: {type: string, enum: [team, namespace, flavor, day], description: What the rows stand for.}
                format:
                  description: Also fills in printed.
                  type: string
                  enum: [Text, Csv]
                context:
                  description: The kubeconfig context that the commands in a fix are to name.
                  type: string
            answer:
              description: What the command prints with -o json.
              type: object
              x-kubernetes-preserve-unknown-fields: true
            printed:
              description: What the command prints in spec.format.
              type: string
