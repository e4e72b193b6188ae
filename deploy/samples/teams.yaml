# Shares the hardware among teams. A namespace joins one by its label queue-steward.io/team.
apiVersion: queue-steward.io/v1alpha1
kind: DataScienceStack
metadata:
  name: default
spec:
  components:
    kueue:
      managementState: Managed
      autoCreateQueues: true
      sharing:
        # A team that needs its share back preempts whoever borrows it.
        reclaim: Any
        teams:
          - {name: vision, share: 50%}
          - {name: speech, share: 25%, limit: 50%}
      priorities:
        preempt: LowerPriority
        classes:
          - {name: interactive, value: 1000}
          - {name: sweep, value: -100}
