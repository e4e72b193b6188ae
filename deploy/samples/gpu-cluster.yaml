# All that most GPU clusters need: a flavor for each pool of nodes, and quota that follows them.
apiVersion: queue-steward.io/v1alpha1
kind: DataScienceStack
metadata:
  name: default
spec:
  components:
    kueue:
      managementState: Managed
      autoCreateQueues: true
