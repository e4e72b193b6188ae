apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: queue-steward
spec:
  groups:
    - name: queue-steward
      # Each expression drops the pod's labels, so a change of leader does not restart its clock.
      rules:
        - alert: QueueStewardDown
          expr: absent(up{job="queue-steward-metrics"} == 1)
          for: 10m
          labels: {severity: warning}
          annotations:
            runbook_url: docs/reference/metrics.md#alerts
            summary: No replica of queue-steward answers.
            description: >-
              Kueue still admits jobs, but its configuration no longer follows the cluster, new
              jobs are not steered and new notebooks get no hardware profile. Look at the pods of
              the Deployment queue-steward.
        - alert: QueueStewardNoLeader
          expr: max by (namespace) (queue_steward_leader) == 0
          for: 10m
          labels: {severity: warning}
          annotations:
            runbook_url: docs/reference/metrics.md#alerts
            summary: queue-steward runs, but no replica holds the Lease.
            description: >-
              Nothing is being kept in step. The log of either pod in {{ $labels.namespace }} says
              why it cannot take the Lease.
        - alert: QueueStewardNotReady
          expr: min by (namespace) (queue_steward_condition{type="Ready"}) < 1
          for: 15m
          labels: {severity: warning}
          annotations:
            runbook_url: docs/reference/metrics.md#alerts
            summary: The DataScienceStack is not ready.
            description: >-
              Something that it asks for is not in force. The Ready condition in
              `kubectl describe dss default` gives the reason and the fix.
        - alert: QueueStewardKueueDegraded
          expr: max by (namespace) (queue_steward_condition{type="KueueAvailable"} == 0)
          for: 10m
          labels: {severity: critical}
          annotations:
            runbook_url: docs/reference/metrics.md#alerts
            summary: Kueue is degraded or unavailable.
            description: >-
              Workloads may not be admitted. The KueueAvailable condition in
              `kubectl describe dss default` quotes kueue-operator.
        - alert: QueueStewardDrift
          expr: max by (namespace) (queue_steward_decision_reasons{reason="Drift"}) > 0
          for: 1h
          labels: {severity: info}
          annotations:
            runbook_url: docs/reference/metrics.md#alerts
            summary: Kueue's configuration or queues no longer match the cluster.
            description: >-
              queue-steward sees a difference that it may not correct. `queue-steward plan` says
              what it is.
        - alert: QueueStewardWatchFailing
          expr: min by (namespace, resource) (queue_steward_watch_healthy) == 0
          for: 15m
          labels: {severity: warning}
          annotations:
            runbook_url: docs/reference/metrics.md#alerts
            summary: queue-steward cannot read {{ $labels.resource }}.
            description: >-
              Settings that depend on them stay as they are. The leader's log has the cause.
        - alert: QueueStewardWritesFailing
          expr: sum by (namespace) (increase(queue_steward_errors_total{operation=~"write|status"}[10m])) > 0
          for: 20m
          labels: {severity: warning}
          annotations:
            runbook_url: docs/reference/metrics.md#alerts
            summary: The writes of queue-steward keep failing.
            description: The leader's log has the API server's answer.
        - alert: QueueStewardCertificateFailing
          expr: max by (namespace) (queue_steward_webhook_certificate_failing) > 0
          for: 15m
          labels: {severity: warning}
          annotations:
            runbook_url: docs/reference/metrics.md#alerts
            summary: queue-steward cannot keep the certificate of its webhooks.
            description: >-
              The webhooks fail open, so jobs may go unsteered without any error. The log of
              either pod has the cause.
        - alert: QueueStewardRestartsKueueOften
          expr: sum by (namespace) (increase(queue_steward_kueue_restarts_total[1h])) > 5
          labels: {severity: warning}
          annotations:
            runbook_url: docs/reference/metrics.md#alerts
            summary: queue-steward has restarted Kueue more than five times in an hour.
            description: >-
              Something that the Kueue resource depends on keeps changing, or another writer keeps
              undoing it. The events in `kubectl describe dss default` show what.
        - alert: QueueStewardBudgetNearlySpent
          expr: max by (team, resource, per) (queue_steward_budget_used_ratio) >= 0.8
          labels: {severity: info}
          annotations:
            runbook_url: docs/guides/alerts.md#queuestewardbudgetnearlyspent
            summary: Team {{ $labels.team }} has used {{ $value | humanizePercentage }} of its budget of {{ $labels.resource }}.
            description: Once that is spent, the team borrows no more until the period ends.
    - name: queue-steward-explainer
      rules:
        - alert: QueueStewardNotRecording
          expr: max by (namespace) (queue_steward_explainer_recording_failing) > 0
          for: 15m
          labels: {severity: warning}
          annotations:
            runbook_url: docs/guides/alerts.md#queuestewardnotrecording
            summary: The explainer cannot write its records.
            description: It keeps an hour in memory. After that, reports and budgets miss work that has gone.
        - alert: QueueStewardExplainerNotReady
          expr: max by (namespace) (queue_steward_explainer_ready) == 0 or max by (namespace) (up{job="queue-steward-explainer-metrics"}) == 0
          for: 15m
          labels: {severity: warning}
          annotations:
            runbook_url: docs/guides/alerts.md#queuestewardexplainernotready
            summary: The explainer is down, or cannot read the cluster.
            description: Jobs still run, but nobody is told why one waits.
        - alert: QueueStewardWorkCannotStart
          expr: max by (queue, reason) (queue_steward_waiting_jobs{waiting_helps="no"}) > 0
          for: 30m
          labels: {severity: info}
          annotations:
            runbook_url: docs/guides/alerts.md#queuestewardworkcannotstart
            summary: Work will never start, because of {{ $labels.reason }}.
            description: "`queue-steward explain -A` names each job, and its fix."
        - alert: QueueStewardQuotaHeldWithoutNode
          expr: max by (queue) (queue_steward_quota_without_node) > 0
          for: 30m
          labels: {severity: warning}
          annotations:
            runbook_url: docs/guides/alerts.md#queuestewardquotaheldwithoutnode
            summary: Work holds quota in {{ $labels.queue }}, and its pods find no node.
            description: Other jobs cannot have that quota. `queue-steward usage` names the work.
        - alert: QueueStewardDevicesIdleWhileWorkWaits
          expr: >-
            sum by (resource) (max by (flavor, resource) (queue_steward_idle_devices)) > 0
            and max by (resource) (queue_steward_waiting_devices) > 0
          for: 2h
          labels: {severity: info}
          annotations:
            runbook_url: docs/guides/alerts.md#queuestewarddevicesidlewhileworkwaits
            summary: "{{ $value }} {{ $labels.resource }} are idle while jobs wait for some."
            description: "`queue-steward usage` shows whether they are stranded, or out of a queue's reach."
