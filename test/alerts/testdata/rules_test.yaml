# For promtool test rules. Series come in pairs where two replicas, a and b, would report them.
# Each test sets its interval, because older versions of promtool have no default for it.
rule_files: [../../../config/alerts/rules.yaml]
evaluation_interval: 1m
tests:
- name: a stuck operation raises one alert, which outlasts a change of reason
  interval: 1m
  input_series:
  - {series: 'nodeops_operation_stuck{pod="a",operation="op",type="Drain",target="n1",phase="Draining",reason="DisruptionBudget"}', values: 0 1 1 stale}
  - {series: 'nodeops_operation_stuck{pod="b",operation="op",type="Drain",target="n1",phase="Draining",reason="DisruptionBudget"}', values: 0 1 1 1 stale}
  - {series: 'nodeops_operation_stuck{pod="a",operation="op",type="Drain",target="n1",phase="Draining",reason="Finalizer"}', values: _ _ _ 1 1 0}
  - {series: 'nodeops_operation_stuck{pod="b",operation="op",type="Drain",target="n1",phase="Draining",reason="Finalizer"}', values: _ _ _ _ 1 0}
  - {series: 'nodeops_operation_stuck{pod="a",operation="fine",type="Drain",target="n2",phase="Draining",reason="PodTerminating"}', values: 0x5}
  alert_rule_test:
  - {alertname: NodeopsOperationStuck, eval_time: 0m}
  - alertname: NodeopsOperationStuck
    eval_time: 1m
    exp_alerts:
    - exp_labels: &stuck {severity: critical, operation: op, type: Drain, target: n1, phase: Draining}
      exp_annotations: &byBudget
        summary: "Drain of n1 is stuck in Draining: DisruptionBudget"
        description: "To see what it waits for, and what to do: kubectl nodeops explain op"
        runbook_url: https://github.com/nodeops-dev/nodeops/blob/main/docs/runbook/alerts.md#nodeopsoperationstuck
  - alertname: NodeopsOperationStuck
    eval_time: 4m
    exp_alerts:
    - exp_labels: *stuck
      exp_annotations: &byFinalizer
        summary: "Drain of n1 is stuck in Draining: Finalizer"
        description: "To see what it waits for, and what to do: kubectl nodeops explain op"
        runbook_url: https://github.com/nodeops-dev/nodeops/blob/main/docs/runbook/alerts.md#nodeopsoperationstuck
  - {alertname: NodeopsOperationStuck, eval_time: 5m}
  promql_expr_test:
  # It has been active since the first minute, and so was never raised anew.
  - {expr: 'max(ALERTS_FOR_STATE{alertname="NodeopsOperationStuck"})', eval_time: 4m, exp_samples: [{value: 60}]}
  - {expr: 'count(ALERTS{alertname="NodeopsOperationStuck"})', eval_time: 3m, exp_samples: [{value: 1}]}

- name: namesakes in two clusters each get their own reason
  interval: 1m
  input_series:
  - {series: 'nodeops_operation_stuck{cluster="east",operation="op",type="Drain",target="n1",phase="Draining",reason="DisruptionBudget"}', values: "1"}
  - {series: 'nodeops_operation_stuck{cluster="west",operation="op",type="Drain",target="n1",phase="Draining",reason="Finalizer"}', values: "1"}
  alert_rule_test:
  - alertname: NodeopsOperationStuck
    eval_time: 0m
    exp_alerts:
    - exp_labels: {<<: *stuck, cluster: east}
      exp_annotations: *byBudget
    - exp_labels: {<<: *stuck, cluster: west}
      exp_annotations: *byFinalizer

- name: a failure alerts for as long as it is recent
  interval: 1m
  input_series:
  - {series: 'nodeops_recent_failure_timestamp_seconds{pod="a",type="Upgrade",target="n1",phase="Upgrading",reason="JobFailed"}', values: _ 60 stale}
  - {series: 'nodeops_recent_failure_timestamp_seconds{pod="b",type="Upgrade",target="n1",phase="Upgrading",reason="JobFailed"}', values: _ 60 stale}
  alert_rule_test:
  - alertname: NodeopsOperationFailed
    eval_time: 1m
    exp_alerts:
    - exp_labels: {severity: warning, type: Upgrade, target: n1, phase: Upgrading, reason: JobFailed}
      exp_annotations:
        summary: "Upgrade of n1 failed in Upgrading: JobFailed"
        description: "To see the cause: kubectl get nodeoperations --field-selector status.phase=Failed -o wide"
        runbook_url: https://github.com/nodeops-dev/nodeops/blob/main/docs/runbook/alerts.md#nodeopsoperationfailed
  - {alertname: NodeopsOperationFailed, eval_time: 2m}

- name: leftovers alert until their operation is deleted
  interval: 1m
  input_series:
  - {series: 'nodeops_operation_leftovers_info{pod="a",operation="op",type="Cycle",target="n1",phase="Draining",reason="TimedOut"}', values: 1 stale}
  - {series: 'nodeops_operation_leftovers_info{pod="b",operation="op",type="Cycle",target="n1",phase="Draining",reason="TimedOut"}', values: 1 stale}
  alert_rule_test:
  - alertname: NodeopsOperationLeftovers
    eval_time: 0m
    exp_alerts:
    - exp_labels: {severity: warning, operation: op, type: Cycle, target: n1, phase: Draining, reason: TimedOut}
      exp_annotations:
        summary: "Cycle of n1 was not fully rolled back after it stopped in Draining: TimedOut"
        description: "To see what you must clean up: kubectl nodeops explain op"
        runbook_url: https://github.com/nodeops-dev/nodeops/blob/main/docs/runbook/alerts.md#nodeopsoperationleftovers
  - {alertname: NodeopsOperationLeftovers, eval_time: 1m}

- name: a Failed hold alerts, and a Drained one does not
  interval: 1m
  input_series:
  - {series: 'nodeops_target_held{pod="a",target="n1",cause="Failed",operation="op"}', values: 1 stale}
  - {series: 'nodeops_target_held{pod="b",target="n1",cause="Failed",operation="op"}', values: 1 stale}
  - {series: 'nodeops_target_failed_info{pod="a",target="n1",operation="op",phase="Upgrading",reason="JobFailed"}', values: 1 stale}
  - {series: 'nodeops_target_failed_info{pod="b",target="n1",operation="op",phase="Upgrading",reason="JobFailed"}', values: 1 stale}
  - {series: 'nodeops_target_held{pod="a",target="n2",cause="Drained",operation="other"}', values: 1 1}
  alert_rule_test:
  - alertname: NodeopsTargetHeld
    eval_time: 0m
    exp_alerts:
    - exp_labels: {severity: critical, target: n1, operation: op}
      exp_annotations:
        summary: "n1 is out of service after a failure in Upgrading: JobFailed"
        description: "Operation op failed and could not be rolled back. The target stays out of service until you retry or return it. To see the cause: kubectl nodeops status"
        runbook_url: https://github.com/nodeops-dev/nodeops/blob/main/docs/runbook/alerts.md#nodeopstargetheld
  - {alertname: NodeopsTargetHeld, eval_time: 1m}

- name: a halted request names its own failures, each once
  interval: 1m
  input_series:
  - {series: 'nodeops_request_halted{pod="a",request="patch"}', values: 0 1 0}
  - {series: 'nodeops_request_halted{pod="b",request="patch"}', values: 0 1 0}
  - {series: 'nodeops_request_trouble_info{pod="a",request="patch",type="Upgrade",target="n2",phase="Draining",reason="TimedOut"}', values: _ 1}
  - {series: 'nodeops_request_trouble_info{pod="a",request="patch",type="Upgrade",target="n1",phase="Upgrading",reason="JobFailed"}', values: _ 1}
  - {series: 'nodeops_request_trouble_info{pod="b",request="patch",type="Upgrade",target="n1",phase="Upgrading",reason="JobFailed"}', values: _ 1}
  - {series: 'nodeops_request_trouble_info{pod="a",request="other",type="Drain",target="n3",phase="Draining",reason="TimedOut"}', values: _ 1}
  alert_rule_test:
  - {alertname: NodeopsRequestHalted, eval_time: 0m}
  - alertname: NodeopsRequestHalted
    eval_time: 1m
    exp_alerts:
    - exp_labels: {severity: warning, request: patch}
      exp_annotations:
        summary: Request patch has halted, because more of its operations failed than maxFailures allows
        description: >-
          Upgrade of n1 in Upgrading: JobFailed. Upgrade of n2 in Draining: TimedOut.
          It starts no more operations until you retry it. To see the cause: kubectl nodeops explain patch
        runbook_url: https://github.com/nodeops-dev/nodeops/blob/main/docs/runbook/alerts.md#nodeopsrequesthalted
  - {alertname: NodeopsRequestHalted, eval_time: 2m}

- name: a blocked request alerts after 15 minutes, whatever its reasons were
  interval: 1m
  input_series:
  - {series: 'nodeops_request_blocked{pod="a",request="patch",phase="Running",reason="Locked"}', values: 1x7 stale}
  - {series: 'nodeops_request_blocked{pod="b",request="patch",phase="Running",reason="Locked"}', values: 1x7 stale}
  - {series: 'nodeops_request_blocked{pod="a",request="patch",phase="Running",reason="MaxUnavailable"}', values: _x8 1x7 0}
  - {series: 'nodeops_request_blocked{pod="b",request="patch",phase="Running",reason="MaxUnavailable"}', values: _x8 1x7 0}
  - {series: 'nodeops_request_blocked{pod="a",request="later",phase="Running",reason="OutsideWindow"}', values: 0x16}
  alert_rule_test:
  - {alertname: NodeopsRequestBlocked, eval_time: 14m}
  - alertname: NodeopsRequestBlocked
    eval_time: 15m
    exp_alerts:
    - exp_labels: {severity: warning, request: patch}
      exp_annotations:
        summary: "Request patch has made no progress for 15 minutes in Running: MaxUnavailable"
        description: "To see what it waits for, and what to do: kubectl nodeops explain patch"
        runbook_url: https://github.com/nodeops-dev/nodeops/blob/main/docs/runbook/alerts.md#nodeopsrequestblocked
  - {alertname: NodeopsRequestBlocked, eval_time: 16m}

- name: the controller is absent 5 minutes after its last replica
  interval: 1m
  input_series:
  - {series: 'nodeops_operations{pod="a",type="Drain",phase="Pending"}', values: 0 stale}
  - {series: 'nodeops_operations{pod="b",type="Drain",phase="Pending"}', values: 0x9 stale _x5 0}
  alert_rule_test:
  - {alertname: NodeopsControllerAbsent, eval_time: 14m}
  - alertname: NodeopsControllerAbsent
    eval_time: 15m
    exp_alerts:
    - exp_labels: {severity: critical}
      exp_annotations:
        summary: No nodeops controller reports to Prometheus
        description: The controller is down, or Prometheus cannot scrape it. No other nodeops alert can fire until that is fixed.
        runbook_url: https://github.com/nodeops-dev/nodeops/blob/main/docs/runbook/alerts.md#nodeopscontrollerabsent
  - {alertname: NodeopsControllerAbsent, eval_time: 16m}

- name: a standby is no fault, and another program's leader is no help
  interval: 1m
  input_series:
  - {series: 'leader_election_master_status{pod="a",name="nodeops"}', values: 1x9 0x6}
  - {series: 'leader_election_master_status{pod="b",name="nodeops"}', values: 0x15 1}
  - {series: 'leader_election_master_status{pod="c",name="kube-scheduler"}', values: 1x16}
  alert_rule_test:
  - {alertname: NodeopsNoLeader, eval_time: 14m}
  - alertname: NodeopsNoLeader
    eval_time: 15m
    exp_alerts:
    - exp_labels: {severity: critical}
      exp_annotations:
        summary: No nodeops replica is the leader
        description: The controller is running, but no replica holds the leader election Lease. Operations make no progress, and their timeouts keep running.
        runbook_url: https://github.com/nodeops-dev/nodeops/blob/main/docs/runbook/alerts.md#nodeopsnoleader
  - {alertname: NodeopsNoLeader, eval_time: 16m}

- name: a dropped notification alerts for half an hour, and a retried one never
  interval: 1m
  input_series:
  - {series: 'nodeops_notifications_total{pod="a",receiver="slack",result="dropped"}', values: 0x4 1x40}
  - {series: 'nodeops_notifications_total{pod="b",receiver="slack",result="dropped"}', values: 0x45}
  - {series: 'nodeops_notifications_total{pod="a",receiver="webhook",result="failed"}', values: 0+1x45}
  alert_rule_test:
  - {alertname: NodeopsNotificationsLost, eval_time: 4m}
  - alertname: NodeopsNotificationsLost
    eval_time: 5m
    exp_alerts:
    - exp_labels: {severity: warning, receiver: slack}
      exp_annotations:
        summary: Notifications to slack have been dropped
        description: Operations are not affected, but some messages about them were never delivered. The leader's log has the cause.
        runbook_url: https://github.com/nodeops-dev/nodeops/blob/main/docs/runbook/notifications.md#nodeopsnotificationslost
  - {alertname: NodeopsNotificationsLost, eval_time: 40m}

- name: a database stays unhealthy, for one reason and then another
  interval: 1m
  input_series:
  - {series: 'nodeops_database_healthy{database="orders",database_namespace="shop",reason="MemberNotReady"}', values: 0x9 stale}
  - {series: 'nodeops_database_healthy{database="orders",database_namespace="shop",reason="ReplicationLag"}', values: _x10 0x20 stale}
  - {series: 'nodeops_database_healthy{database="orders",database_namespace="shop",reason="AllMembersServe"}', values: _x31 1}
  alert_rule_test:
  - {alertname: NodeopsDatabaseUnhealthy, eval_time: 29m}
  - alertname: NodeopsDatabaseUnhealthy
    eval_time: 30m
    exp_alerts:
    - exp_labels: {severity: warning, database_namespace: shop, database: orders}
      exp_annotations:
        summary: "Database shop/orders is not healthy: ReplicationLag"
        description: "Operations on its members and their nodes wait until it recovers. To see which member is unhealthy: kubectl get databasecluster -n shop orders -o wide"
        runbook_url: https://github.com/nodeops-dev/nodeops/blob/main/docs/runbook/databases.md#nodeopsdatabaseunhealthy
  - {alertname: NodeopsDatabaseUnhealthy, eval_time: 31m}

- name: a policy does not cure its nodes, and is told to try again
  interval: 1m
  input_series:
  - {series: 'nodeops_policy_stalled{pod="a",policy="reboots",reason="AwaitingCure"}', values: 0x9 stale}
  - {series: 'nodeops_policy_stalled{pod="a",policy="reboots",reason="NotCured"}', values: _x10 1x20 stale}
  - {series: 'nodeops_policy_stalled{pod="b",policy="reboots",reason="NotCured"}', values: _x10 1x20 stale}
  - {series: 'nodeops_policy_stalled{pod="a",policy="reboots",reason="Rolling"}', values: _x31 0}
  alert_rule_test:
  - {alertname: NodeopsPolicyNotCured, eval_time: 9m}
  - alertname: NodeopsPolicyNotCured
    eval_time: 10m
    exp_alerts:
    - exp_labels: {severity: warning, policy: reboots}
      exp_annotations:
        summary: Policy reboots has stopped, because nodes still match its trigger after their operation
        description: "To see the nodes and the trigger: kubectl get nodeoperationpolicy reboots -o wide"
        runbook_url: https://github.com/nodeops-dev/nodeops/blob/main/docs/runbook/policies.md#nodeopspolicynotcured
  - {alertname: NodeopsPolicyStalled, eval_time: 30m}
  - {alertname: NodeopsPolicyNotCured, eval_time: 31m}

- name: a policy stays stalled, for one reason and then another, beside one whose request has its own alert
  interval: 1m
  input_series:
  - {series: 'nodeops_policy_stalled{policy="images",reason="RequestFailed"}', values: 1x9 stale}
  - {series: 'nodeops_policy_stalled{policy="images",reason="TriggerFailed"}', values: _x10 1x5 stale}
  - {series: 'nodeops_policy_stalled{policy="images",reason="NoDrift"}', values: _x16 0}
  - {series: 'nodeops_policy_stalled{policy="reboots",reason="RequestHalted"}', values: 1x16}
  alert_rule_test:
  - {alertname: NodeopsPolicyStalled, eval_time: 14m}
  - alertname: NodeopsPolicyStalled
    eval_time: 15m
    exp_alerts:
    - exp_labels: {severity: warning, policy: images}
      exp_annotations:
        summary: "Policy images has stopped, and needs attention: TriggerFailed"
        description: "To see the cause: kubectl get nodeoperationpolicy images -o wide"
        runbook_url: https://github.com/nodeops-dev/nodeops/blob/main/docs/runbook/policies.md#nodeopspolicystalled
  - {alertname: NodeopsPolicyStalled, eval_time: 16m}

- name: a node that a freeze keeps cordoned alerts after an hour, and until the unfreeze
  interval: 1m
  input_series:
  - {series: 'nodeops_target_frozen_since_timestamp_seconds{pod="a",target="n1",operation="op",phase="AwaitingReady"}', values: _ 60x69 stale}
  - {series: 'nodeops_target_frozen_since_timestamp_seconds{pod="b",target="n1",operation="op",phase="AwaitingReady"}', values: _x30 60x40 stale}
  alert_rule_test:
  - {alertname: NodeopsTargetFrozen, eval_time: 60m}
  - alertname: NodeopsTargetFrozen
    eval_time: 61m
    exp_alerts:
    - exp_labels: {severity: warning, target: n1, operation: op, phase: AwaitingReady}
      exp_annotations:
        summary: A freeze has kept n1 out of service for an hour, in AwaitingReady
        description: "Operation op is paused until someone lifts the freeze. To see the reason for the freeze: kubectl nodeops status"
        runbook_url: https://github.com/nodeops-dev/nodeops/blob/main/docs/runbook/alerts.md#nodeopstargetfrozen
  - {alertname: NodeopsTargetFrozen, eval_time: 72m}

- name: a drained node is overdue at its due date, or after seven days if it has none
  interval: 1m
  input_series:
  # These holds began seven days before minute 5.
  - {series: 'nodeops_target_held_since_timestamp_seconds{pod="a",target="undated",cause="Drained"}', values: "-604500+0x10"}
  - {series: 'nodeops_target_held_since_timestamp_seconds{pod="b",target="undated",cause="Drained"}', values: "-604500+0x10"}
  - {series: 'nodeops_target_held_since_timestamp_seconds{pod="a",target="broken",cause="Failed"}', values: "-604500+0x10"}
  - {series: 'nodeops_target_held_since_timestamp_seconds{pod="a",target="dated",cause="Drained"}', values: "-604500+0x10"}
  - {series: 'nodeops_target_hold_due_timestamp_seconds{pod="a",target="dated"}', values: "480+0x10"}
  alert_rule_test:
  - {alertname: NodeopsHoldOverdue, eval_time: 4m}
  - alertname: NodeopsHoldOverdue
    eval_time: 7m
    exp_alerts:
    - exp_labels: {severity: warning, target: undated}
      exp_annotations:
        summary: undated was drained, and may have been forgotten
        description: "Its due date has passed, or it has none and was drained over 7 days ago. To see who drained it and why: kubectl nodeops explain undated"
        runbook_url: https://github.com/nodeops-dev/nodeops/blob/main/docs/runbook/alerts.md#nodeopsholdoverdue
  - alertname: NodeopsHoldOverdue
    eval_time: 8m
    exp_alerts:
    - exp_labels: {severity: warning, target: dated}
      exp_annotations:
        summary: dated was drained, and may have been forgotten
        description: "Its due date has passed, or it has none and was drained over 7 days ago. To see who drained it and why: kubectl nodeops explain dated"
        runbook_url: https://github.com/nodeops-dev/nodeops/blob/main/docs/runbook/alerts.md#nodeopsholdoverdue
    - exp_labels: {severity: warning, target: undated}
      exp_annotations:
        summary: undated was drained, and may have been forgotten
        description: "Its due date has passed, or it has none and was drained over 7 days ago. To see who drained it and why: kubectl nodeops explain undated"
        runbook_url: https://github.com/nodeops-dev/nodeops/blob/main/docs/runbook/alerts.md#nodeopsholdoverdue

- name: every alert about a hook names it, and not the hook of another operation
  interval: 1m
  input_series:
  - {series: 'nodeops_operation_hook_info{operation="other",type="Upgrade",target="n0",phase="Settling",hook="another"}', values: "1"}
  - {series: 'nodeops_operation_hook_info{operation="op",type="Upgrade",target="n1",phase="Settling",hook="no-errors"}', values: "1"}
  - {series: 'nodeops_operation_stuck{operation="op",type="Upgrade",target="n1",phase="Settling",reason="HookPending"}', values: "1"}
  - {series: 'nodeops_recent_failure_timestamp_seconds{type="Upgrade",target="n1",phase="Settling",reason="TimedOut"}', values: "1"}
  - {series: 'nodeops_target_held{target="n1",cause="Failed",operation="op"}', values: "1"}
  - {series: 'nodeops_target_failed_info{target="n1",operation="op",phase="Settling",reason="TimedOut"}', values: "1"}
  - {series: 'nodeops_request_halted{request="patch"}', values: "1"}
  - {series: 'nodeops_request_trouble_info{request="patch",type="Upgrade",target="n1",phase="Settling",reason="TimedOut"}', values: "1"}
  alert_rule_test:
  - alertname: NodeopsOperationStuck
    eval_time: 0m
    exp_alerts:
    - exp_labels: {severity: critical, operation: op, type: Upgrade, target: n1, phase: Settling}
      exp_annotations:
        summary: "Upgrade of n1 is stuck in Settling: HookPending (hook no-errors)"
        description: "To see what it waits for, and what to do: kubectl nodeops explain op"
        runbook_url: https://github.com/nodeops-dev/nodeops/blob/main/docs/runbook/alerts.md#nodeopsoperationstuck
  - alertname: NodeopsOperationFailed
    eval_time: 0m
    exp_alerts:
    - exp_labels: {severity: warning, type: Upgrade, target: n1, phase: Settling, reason: TimedOut}
      exp_annotations:
        summary: "Upgrade of n1 failed in Settling: TimedOut (hook no-errors)"
        description: "To see the cause: kubectl get nodeoperations --field-selector status.phase=Failed -o wide"
        runbook_url: https://github.com/nodeops-dev/nodeops/blob/main/docs/runbook/alerts.md#nodeopsoperationfailed
  - alertname: NodeopsTargetHeld
    eval_time: 0m
    exp_alerts:
    - exp_labels: {severity: critical, target: n1, operation: op}
      exp_annotations:
        summary: "n1 is out of service after a failure in Settling: TimedOut (hook no-errors)"
        description: "Operation op failed and could not be rolled back. The target stays out of service until you retry or return it. To see the cause: kubectl nodeops status"
        runbook_url: https://github.com/nodeops-dev/nodeops/blob/main/docs/runbook/alerts.md#nodeopstargetheld
  - alertname: NodeopsRequestHalted
    eval_time: 0m
    exp_alerts:
    - exp_labels: {severity: warning, request: patch}
      exp_annotations:
        summary: Request patch has halted, because more of its operations failed than maxFailures allows
        description: >-
          Upgrade of n1 in Settling: TimedOut (hook no-errors).
          It starts no more operations until you retry it. To see the cause: kubectl nodeops explain patch
        runbook_url: https://github.com/nodeops-dev/nodeops/blob/main/docs/runbook/alerts.md#nodeopsrequesthalted

- name: a request that a health check halted names the check
  interval: 1m
  input_series:
  - {series: 'nodeops_request_halted{request="patch"}', values: "1"}
  - {series: 'nodeops_request_failed_health_check_info{request="other",check="another"}', values: "1"}
  - {series: 'nodeops_request_failed_health_check_info{request="patch",check="errors"}', values: "1"}
  alert_rule_test:
  - alertname: NodeopsRequestHalted
    eval_time: 0m
    exp_alerts:
    - exp_labels: {severity: warning, request: patch}
      exp_annotations:
        summary: Request patch has halted, because health check errors failed
        description: "It starts no more operations until you retry it. To see the cause: kubectl nodeops explain patch"
        runbook_url: https://github.com/nodeops-dev/nodeops/blob/main/docs/runbook/alerts.md#nodeopsrequesthalted

- name: each namespace that blocks gets one alert, and only once the operation is stuck
  interval: 1m
  input_series:
  - {series: 'nodeops_operation_stuck{pod="a",operation="op",type="Drain",target="n1",phase="Draining",reason="DisruptionBudget"}', values: 0 1 1}
  - {series: 'nodeops_operation_stuck{pod="b",operation="op",type="Drain",target="n1",phase="Draining",reason="DisruptionBudget"}', values: 0 1 1}
  - {series: 'nodeops_operation_blocker{pod="a",operation="op",blocker_namespace="shop",kind="Pod",reason="DisruptionBudget"}', values: 1 1 stale}
  - {series: 'nodeops_operation_blocker{pod="b",operation="op",blocker_namespace="shop",kind="Pod",reason="DisruptionBudget"}', values: 1 1 stale}
  - {series: 'nodeops_operation_blocker{pod="a",operation="op",blocker_namespace="shop",kind="Pod",reason="Finalizer"}', values: 1 1 stale}
  - {series: 'nodeops_operation_blocker{pod="a",operation="op",blocker_namespace="batch",kind="Pod",reason="UnmanagedPod"}', values: 1 1 stale}
  - {series: 'nodeops_operation_stuck{pod="a",operation="slow",type="Drain",target="n2",phase="Draining",reason="DisruptionBudget"}', values: 0 0 0}
  - {series: 'nodeops_operation_blocker{pod="a",operation="slow",blocker_namespace="web",kind="Pod",reason="DisruptionBudget"}', values: 1 1 1}
  alert_rule_test:
  - {alertname: NodeopsWorkloadBlocksOperation, eval_time: 0m}
  - alertname: NodeopsWorkloadBlocksOperation
    eval_time: 1m
    exp_alerts:
    - exp_labels: {severity: warning, operation: op, type: Drain, target: n1, blocker_namespace: shop}
      exp_annotations:
        summary: "A workload in namespace shop blocks the Drain of n1: DisruptionBudget, Finalizer"
        description: "To see what you are asked to do, and by when: kubectl -n shop get events --field-selector reason=BlocksNodeOperation"
        runbook_url: https://github.com/nodeops-dev/nodeops/blob/main/docs/runbook/alerts.md#nodeopsworkloadblocksoperation
    - exp_labels: {severity: warning, operation: op, type: Drain, target: n1, blocker_namespace: batch}
      exp_annotations:
        summary: "A workload in namespace batch blocks the Drain of n1: UnmanagedPod"
        description: "To see what you are asked to do, and by when: kubectl -n batch get events --field-selector reason=BlocksNodeOperation"
        runbook_url: https://github.com/nodeops-dev/nodeops/blob/main/docs/runbook/alerts.md#nodeopsworkloadblocksoperation
  - {alertname: NodeopsWorkloadBlocksOperation, eval_time: 2m}

- name: a gate alerts after an hour whatever its reasons were, and a blackout never does
  interval: 1m
  input_series:
  - {series: 'nodeops_gate_waiting_since_timestamp_seconds{pod="a",gate="ceph",reason="GateStabilizing"}', values: _ 60x28 stale}
  - {series: 'nodeops_gate_waiting_since_timestamp_seconds{pod="a",gate="ceph",reason="GateCheckFailing"}', values: _x30 60x39 4200}
  - {series: 'nodeops_gate_waiting_since_timestamp_seconds{pod="b",gate="ceph",reason="GateCheckFailing"}', values: _x30 60x39 4200}
  - {series: 'nodeops_gate_open{pod="a",gate="holidays"}', values: 0x70}
  - {series: 'nodeops_gate_waiting_operations{pod="a",gate="holidays"}', values: 5x70}
  alert_rule_test:
  - {alertname: NodeopsGateClosed, eval_time: 60m}
  - alertname: NodeopsGateClosed
    eval_time: 61m
    exp_alerts:
    - exp_labels: {severity: warning, gate: ceph}
      exp_annotations:
        summary: "Gate ceph has kept operations waiting for an hour: GateCheckFailing"
        description: "To see why it is closed, and what waits: kubectl nodeops explain gate/ceph"
        runbook_url: https://github.com/nodeops-dev/nodeops/blob/main/docs/runbook/alerts.md#nodeopsgateclosed
  # An operation has started under the gate.
  - {alertname: NodeopsGateClosed, eval_time: 70m}

- name: an invalid gate alerts after 15 minutes, though nothing waits
  interval: 1m
  input_series:
  - {series: 'nodeops_gate_invalid{pod="a",gate="ceph"}', values: 1x15 0}
  - {series: 'nodeops_gate_invalid{pod="a",gate="fine"}', values: 0x16}
  alert_rule_test:
  - {alertname: NodeopsGateInvalid, eval_time: 14m}
  - alertname: NodeopsGateInvalid
    eval_time: 15m
    exp_alerts:
    - exp_labels: {severity: warning, gate: ceph}
      exp_annotations:
        summary: Gate ceph has an error in its spec, so it stays closed
        description: "No operation starts on its nodes until you fix it. To see the error: kubectl get nodeoperationgate ceph -o wide"
        runbook_url: https://github.com/nodeops-dev/nodeops/blob/main/docs/runbook/alerts.md#nodeopsgateinvalid
  - {alertname: NodeopsGateInvalid, eval_time: 16m}

- name: a policy that maxUnhealthy stops alerts at once, and only once
  interval: 1m
  input_series:
  - {series: 'nodeops_policy_unhealthy_limit_exceeded{pod="a",policy="repair"}', values: 0 1x19 0}
  - {series: 'nodeops_policy_unhealthy_limit_exceeded{pod="b",policy="repair"}', values: 0 1x19 0}
  - {series: 'nodeops_policy_stalled{pod="a",policy="repair",reason="TooManyUnhealthy"}', values: _ 1x19 stale}
  alert_rule_test:
  - {alertname: NodeopsPolicyTooManyUnhealthy, eval_time: 0m}
  - alertname: NodeopsPolicyTooManyUnhealthy
    eval_time: 1m
    exp_alerts:
    - exp_labels: {severity: critical, policy: repair}
      exp_annotations:
        summary: Policy repair has stopped, because more nodes are unhealthy than maxUnhealthy allows
        description: "Look for a shared cause, such as a network or zone outage. To see the nodes: kubectl describe nodeoperationpolicy repair"
        runbook_url: https://github.com/nodeops-dev/nodeops/blob/main/docs/runbook/alerts.md#nodeopspolicytoomanyunhealthy
  - {alertname: NodeopsPolicyStalled, eval_time: 20m}
  - {alertname: NodeopsPolicyTooManyUnhealthy, eval_time: 21m}
