# The recommended stack for a GPU cluster: whatever Kueue admits gets a node.
apiVersion: queue-steward.io/v1alpha1
kind: DataScienceStack
metadata:
  name: default
spec:
  components:
    kueue:
      managementState: Managed
      autoCreateQueues: true
      flavors:
        by: Pool
        # Leave this out if nodes autoscale, or if GPUs come from DRA.
        topology: [kubernetes.io/hostname]
      capacity:
        subtractDaemonSets: true
        subtractUnavailable: true
        followAutoscalers: true
