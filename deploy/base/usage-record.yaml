# `spec` is read and written by src/history/record.rs, and docs/stored.md has its format.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: usagerecords.queue-steward.io
spec:
  group: queue-steward.io
  scope: Cluster
  names: {kind: UsageRecord, listKind: UsageRecordList, plural: usagerecords, singular: usagerecord}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      additionalPrinterColumns:
        - {name: From, type: string, jsonPath: .spec.from}
        - {name: Until, type: string, jsonPath: .spec.until}
        - {name: Watched, type: integer, jsonPath: .spec.watchedSeconds}
      schema:
        openAPIV3Schema:
          description: >-
            What each namespace held on one day, and how long its work waited. The explainer
            writes it, and `queue-steward report` reads it.
          type: object
          required: [spec]
          properties:
            spec:
              description: The record.
              type: object
              required: [format, from, until, watchedSeconds, data]
              properties:
                format: {type: integer, description: The version of the format of data.}
                from: {type: string, format: date-time, description: The first second that it counts.}
                until: {type: string, format: date-time, description: The first second that it does not count yet.}
                watchedSeconds: {type: integer, minimum: 0, description: How many of its seconds were watched.}
                keepDays: {type: integer, minimum: 1, description: How long records were to be kept when it was written.}
                data: {type: string, maxLength: 786432, description: "The figures: JSON, compressed with gzip, in base64."}
