# What we recommend for a GPU cluster: whatever Kueue admits gets a node.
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
        topology: [kubernetes.io/hostname]
      capacity:
        subtractDaemonSets: true
        subtractUnavailable: true
        followAutoscalers: true
