# Departments, fair sharing, whole nodes, a dated guarantee, time limits and a budget.
# A namespace joins a team by its label queue-steward.io/team.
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
        reclaim: Any
        wholeNodes: true
        # Turning these on restarts Kueue once.
        fairSharing: {betweenTeams: true, withinTeams: true}
        maxRunTime: 72h
        departments:
          - {name: research, limit: 80%}
          - {name: product, lend: false}
        teams:
          - name: vision
            department: research
            share: 40%
            guarantees:
              # `queue-steward plan` lists your cluster's flavors.
              - flavor: nvidia-h100-80gb-hbm3
                nodes: 2
                from: 2027-03-01T00:00:00Z
                until: 2027-03-15T00:00:00Z
          - {name: speech, department: research, share: 20%, maxRunTime: 24h}
          - name: search
            department: product
            share: 25%
            budgets:
              - {resource: nvidia.com/gpu, hours: 8000, per: Month}
