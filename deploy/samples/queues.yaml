# Also keeps a ClusterQueue that fits the hardware, and a LocalQueue in each managed namespace.
apiVersion: queue-steward.io/v1alpha1
kind: DataScienceStack
metadata:
  name: default
spec:
  components:
    kueue:
      managementState: Managed
      autoCreateQueues: true
      # For a GPU pool that grows from zero under an autoscaler whose groups are not in the cluster.
      minimumQuota:
        nvidia.com/gpu: 8
      adminGroups: [ml-admins]
    ray: {managementState: Managed}
    workbenches: {managementState: Managed}
