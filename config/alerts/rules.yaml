# Alerts for nodeops, as a plain Prometheus rule file. make generate turns it
# into prometheusrule.yaml.
#
# Every replica exports the gauges, so each rule takes their max. Annotations look
# up reasons and hook names with a query. If those were labels, each change would
# resolve the alert and raise a new one.
groups:
- name: nodeops
  rules:
  # The controller has already waited for the phase's stuck-after time. Waiting at a gate, or for a soak, does not count.
  - alert: NodeopsOperationStuck
    expr: max by (cluster, namespace, operation, type, target, phase) (nodeops_operation_stuck) == 1
    labels:
      severity: critical
    annotations:
      summary: >-
        {{ $labels.type }} of {{ $labels.target }} is stuck in {{ $labels.phase }}
        {{- with printf "nodeops_operation_stuck{cluster=%q,operation=%q} == 1" $labels.cluster $labels.operation | query }}:
        {{ . | first | label "reason" }}{{ end }}
        {{- with printf "nodeops_operation_hook_info{cluster=%q,operation=%q}" $labels.cluster $labels.operation | query }} (hook {{ . | first | label "hook" }}){{ end }}
      description: "To see what it waits for, and what to do: kubectl nodeops explain {{ $labels.operation }}"
      runbook_url: https://github.com/nodeops-dev/nodeops/blob/main/docs/runbook/alerts.md#nodeopsoperationstuck

  # For the owners of blocker_namespace: see alertmanager-example.yaml. A budget
  # that only slows a drain down is a blocker too, so the operation must be stuck.
  - alert: NodeopsWorkloadBlocksOperation
    expr: >-
      max by (cluster, namespace, operation, blocker_namespace) (nodeops_operation_blocker)
      * on (cluster, namespace, operation) group_left (type, target)
      (max by (cluster, namespace, operation, type, target) (nodeops_operation_stuck) == 1)
    labels:
      severity: warning
    annotations:
      summary: >-
        A workload in namespace {{ $labels.blocker_namespace }} blocks the {{ $labels.type }} of {{ $labels.target }}
        {{- range $i, $blocker := printf "max by (reason) (nodeops_operation_blocker{cluster=%q,operation=%q,blocker_namespace=%q})" $labels.cluster $labels.operation $labels.blocker_namespace | query | sortByLabel "reason" }}
        {{- if $i }},{{ else }}:{{ end }} {{ $blocker.Labels.reason }}{{ end }}
      description: "To see what you are asked to do, and by when: kubectl -n {{ $labels.blocker_namespace }} get events --field-selector reason=BlocksNodeOperation"
      runbook_url: https://github.com/nodeops-dev/nodeops/blob/main/docs/runbook/alerts.md#nodeopsworkloadblocksoperation

  - alert: NodeopsOperationFailed
    expr: max by (cluster, namespace, type, target, phase, reason) (nodeops_recent_failure_timestamp_seconds)
    labels:
      severity: warning
    annotations:
      summary: >-
        {{ $labels.type }} of {{ $labels.target }} failed in {{ $labels.phase }}: {{ $labels.reason }}
        {{- with printf "nodeops_operation_hook_info{cluster=%q,type=%q,target=%q,phase=%q}" $labels.cluster $labels.type $labels.target $labels.phase | query }} (hook {{ . | first | label "hook" }}){{ end }}
      description: "To see the cause: kubectl get nodeoperations --field-selector status.phase=Failed -o wide"
      runbook_url: https://github.com/nodeops-dev/nodeops/blob/main/docs/runbook/alerts.md#nodeopsoperationfailed

  - alert: NodeopsOperationLeftovers
    expr: max by (cluster, namespace, operation, type, target, phase, reason) (nodeops_operation_leftovers_info)
    labels:
      severity: warning
    annotations:
      summary: >-
        {{ $labels.type }} of {{ $labels.target }} was not fully rolled back after it stopped in {{ $labels.phase }}: {{ $labels.reason }}
        {{- with printf "nodeops_operation_hook_info{cluster=%q,operation=%q}" $labels.cluster $labels.operation | query }} (hook {{ . | first | label "hook" }}){{ end }}
      description: "To see what you must clean up: kubectl nodeops explain {{ $labels.operation }}"
      runbook_url: https://github.com/nodeops-dev/nodeops/blob/main/docs/runbook/alerts.md#nodeopsoperationleftovers

  - alert: NodeopsTargetHeld
    expr: max by (cluster, namespace, target, operation) (nodeops_target_held{cause="Failed"})
    labels:
      severity: critical
    annotations:
      summary: >-
        {{ $labels.target }} is out of service after a failure
        {{- with printf "nodeops_target_failed_info{cluster=%q,target=%q}" $labels.cluster $labels.target | query }}
        in {{ . | first | label "phase" }}: {{ . | first | label "reason" }}{{ end }}
        {{- with printf "nodeops_operation_hook_info{cluster=%q,operation=%q}" $labels.cluster $labels.operation | query }} (hook {{ . | first | label "hook" }}){{ end }}
      description: >-
        Operation {{ $labels.operation }} failed and could not be rolled back. The target stays out of service until you retry or return it.
        To see the cause: kubectl nodeops status
      runbook_url: https://github.com/nodeops-dev/nodeops/blob/main/docs/runbook/alerts.md#nodeopstargetheld

  # A hold with a due date is judged by that date alone, however far away it is.
  - alert: NodeopsHoldOverdue
    expr: |
      time() - min by (cluster, namespace, target) (nodeops_target_hold_due_timestamp_seconds) >= 0
      or (
        time() - min by (cluster, namespace, target) (nodeops_target_held_since_timestamp_seconds{cause="Drained"}) >= 7 * 86400
        unless on (cluster, namespace, target) nodeops_target_hold_due_timestamp_seconds
      )
    labels:
      severity: warning
    annotations:
      summary: "{{ $labels.target }} was drained, and may have been forgotten"
      description: "Its due date has passed, or it has none and was drained over 7 days ago. To see who drained it and why: kubectl nodeops explain {{ $labels.target }}"
      runbook_url: https://github.com/nodeops-dev/nodeops/blob/main/docs/runbook/alerts.md#nodeopsholdoverdue

  # A freeze stops an operation's clocks, so NodeopsOperationStuck cannot fire for it.
  - alert: NodeopsTargetFrozen
    expr: time() - min by (cluster, namespace, target, operation, phase) (nodeops_target_frozen_since_timestamp_seconds) >= 3600
    labels:
      severity: warning
    annotations:
      summary: "A freeze has kept {{ $labels.target }} out of service for an hour, in {{ $labels.phase }}"
      description: "Operation {{ $labels.operation }} is paused until someone lifts the freeze. To see the reason for the freeze: kubectl nodeops status"
      runbook_url: https://github.com/nodeops-dev/nodeops/blob/main/docs/runbook/alerts.md#nodeopstargetfrozen

  - alert: NodeopsRequestHalted
    expr: max by (cluster, namespace, request) (nodeops_request_halted) == 1
    labels:
      severity: warning
    annotations:
      summary: >-
        Request {{ $labels.request }} has halted, because
        {{ with printf "nodeops_request_failed_health_check_info{cluster=%q,request=%q}" $labels.cluster $labels.request | query -}}
        health check {{ . | first | label "check" }} failed
        {{- else }}more of its operations failed than maxFailures allows{{ end }}
      description: >-
        {{ range printf "max by (type, target, phase, reason) (nodeops_request_trouble_info{cluster=%q,request=%q})" $labels.cluster $labels.request | query | sortByLabel "target" -}}
        {{ .Labels.type }} of {{ .Labels.target }} in {{ .Labels.phase }}: {{ .Labels.reason }}
        {{- with printf "nodeops_operation_hook_info{cluster=%q,type=%q,target=%q,phase=%q}" $labels.cluster .Labels.type .Labels.target .Labels.phase | query }} (hook {{ . | first | label "hook" }}){{ end }}.
        {{ end -}}
        It starts no more operations until you retry it. To see the cause: kubectl nodeops explain {{ $labels.request }}
      runbook_url: https://github.com/nodeops-dev/nodeops/blob/main/docs/runbook/alerts.md#nodeopsrequesthalted

  - alert: NodeopsRequestBlocked
    expr: max by (cluster, namespace, request) (nodeops_request_blocked) == 1
    for: 15m
    labels:
      severity: warning
    annotations:
      summary: >-
        Request {{ $labels.request }} has made no progress for 15 minutes
        {{- with printf "nodeops_request_blocked{cluster=%q,request=%q} == 1" $labels.cluster $labels.request | query }}
        in {{ . | first | label "phase" }}: {{ . | first | label "reason" }}{{ end }}
      description: >-
        {{ range printf "max by (type, target, phase, reason) (nodeops_request_trouble_info{cluster=%q,request=%q})" $labels.cluster $labels.request | query | sortByLabel "target" -}}
        {{ .Labels.type }} of {{ .Labels.target }} in {{ .Labels.phase }}: {{ .Labels.reason }}
        {{- with printf "nodeops_operation_hook_info{cluster=%q,type=%q,target=%q,phase=%q}" $labels.cluster .Labels.type .Labels.target .Labels.phase | query }} (hook {{ . | first | label "hook" }}){{ end }}.
        {{ end -}}
        To see what it waits for, and what to do: kubectl nodeops explain {{ $labels.request }}
      runbook_url: https://github.com/nodeops-dev/nodeops/blob/main/docs/runbook/alerts.md#nodeopsrequestblocked

  # There is no series during a blackout. The time starts again whenever an operation starts under the gate.
  - alert: NodeopsGateClosed
    expr: time() - max by (cluster, namespace, gate) (nodeops_gate_waiting_since_timestamp_seconds) >= 3600
    labels:
      severity: warning
    annotations:
      summary: >-
        Gate {{ $labels.gate }} has kept operations waiting for an hour
        {{- with printf "nodeops_gate_waiting_since_timestamp_seconds{cluster=%q,gate=%q}" $labels.cluster $labels.gate | query }}: {{ . | first | label "reason" }}{{ end }}
      description: "To see why it is closed, and what waits: kubectl nodeops explain gate/{{ $labels.gate }}"
      runbook_url: https://github.com/nodeops-dev/nodeops/blob/main/docs/runbook/alerts.md#nodeopsgateclosed

  - alert: NodeopsGateInvalid
    expr: max by (cluster, namespace, gate) (nodeops_gate_invalid) == 1
    for: 15m
    labels:
      severity: warning
    annotations:
      summary: "Gate {{ $labels.gate }} has an error in its spec, so it stays closed"
      description: "No operation starts on its nodes until you fix it. To see the error: kubectl get nodeoperationgate {{ $labels.gate }} -o wide"
      runbook_url: https://github.com/nodeops-dev/nodeops/blob/main/docs/runbook/alerts.md#nodeopsgateinvalid

  - alert: NodeopsPolicyTooManyUnhealthy
    expr: max by (cluster, namespace, policy) (nodeops_policy_unhealthy_limit_exceeded) == 1
    labels:
      severity: critical
    annotations:
      summary: "Policy {{ $labels.policy }} has stopped, because more nodes are unhealthy than maxUnhealthy allows"
      description: "Look for a shared cause, such as a network or zone outage. To see the nodes: kubectl describe nodeoperationpolicy {{ $labels.policy }}"
      runbook_url: https://github.com/nodeops-dev/nodeops/blob/main/docs/runbook/alerts.md#nodeopspolicytoomanyunhealthy

  # The policy has already waited for its curePeriod.
  - alert: NodeopsPolicyNotCured
    expr: max by (cluster, namespace, policy) (nodeops_policy_stalled{reason="NotCured"}) == 1
    labels:
      severity: warning
    annotations:
      summary: "Policy {{ $labels.policy }} has stopped, because nodes still match its trigger after their operation"
      description: "To see the nodes and the trigger: kubectl get nodeoperationpolicy {{ $labels.policy }} -o wide"
      runbook_url: https://github.com/nodeops-dev/nodeops/blob/main/docs/runbook/policies.md#nodeopspolicynotcured

  # The reasons that are left out have alerts of their own.
  - alert: NodeopsPolicyStalled
    expr: max by (cluster, namespace, policy) (nodeops_policy_stalled{reason!~"NotCured|RequestHalted|TooManyUnhealthy"}) == 1
    for: 15m
    labels:
      severity: warning
    annotations:
      summary: >-
        Policy {{ $labels.policy }} has stopped, and needs attention
        {{- with printf "nodeops_policy_stalled{cluster=%q,policy=%q} == 1" $labels.cluster $labels.policy | query }}: {{ . | first | label "reason" }}{{ end }}
      description: "To see the cause: kubectl get nodeoperationpolicy {{ $labels.policy }} -o wide"
      runbook_url: https://github.com/nodeops-dev/nodeops/blob/main/docs/runbook/policies.md#nodeopspolicystalled

  # The reason is left out of the labels: it changes as a member restarts, and would restart the wait.
  - alert: NodeopsDatabaseUnhealthy
    expr: max by (cluster, namespace, database_namespace, database) (nodeops_database_healthy) == 0
    for: 30m
    labels:
      severity: warning
    annotations:
      summary: >-
        Database {{ $labels.database_namespace }}/{{ $labels.database }} is not healthy
        {{- with printf "nodeops_database_healthy{cluster=%q,database_namespace=%q,database=%q} == 0" $labels.cluster $labels.database_namespace $labels.database | query }}: {{ . | first | label "reason" }}{{ end }}
      description: "Operations on its members and their nodes wait until it recovers. To see which member is unhealthy: kubectl get databasecluster -n {{ $labels.database_namespace }} {{ $labels.database }} -o wide"
      runbook_url: https://github.com/nodeops-dev/nodeops/blob/main/docs/runbook/databases.md#nodeopsdatabaseunhealthy

  - alert: NodeopsSwitchoverUnverified
    expr: max by (cluster, namespace, database_namespace, database, member) (nodeops_database_switchover_unverified) == 1
    labels:
      severity: critical
    annotations:
      summary: "A switchover of database {{ $labels.database_namespace }}/{{ $labels.database }} could not be verified, and {{ $labels.member }} may have the only copy of some writes"
      description: "Do not rebuild {{ $labels.member }} or delete its volume. To see what was found: kubectl describe databasecluster -n {{ $labels.database_namespace }} {{ $labels.database }}"
      runbook_url: https://github.com/nodeops-dev/nodeops/blob/main/docs/runbook/alerts.md#nodeopsswitchoverunverified

  - alert: NodeopsNotificationsLost
    expr: sum by (cluster, namespace, receiver) (increase(nodeops_notifications_total{result="dropped"}[30m])) > 0
    labels:
      severity: warning
    annotations:
      summary: Notifications to {{ $labels.receiver }} have been dropped
      description: Operations are not affected, but some messages about them were never delivered. The leader's log has the cause.
      runbook_url: https://github.com/nodeops-dev/nodeops/blob/main/docs/runbook/notifications.md#nodeopsnotificationslost

  # A controller whose cache has not synced exports no gauges, and so counts as absent.
  - alert: NodeopsControllerAbsent
    expr: absent(nodeops_operations)
    for: 5m
    labels:
      severity: critical
    annotations:
      summary: No nodeops controller reports to Prometheus
      description: The controller is down, or Prometheus cannot scrape it. No other nodeops alert can fire until that is fixed.
      runbook_url: https://github.com/nodeops-dev/nodeops/blob/main/docs/runbook/alerts.md#nodeopscontrollerabsent

  # With --leader-elect=false there is no such series, and so no alert.
  - alert: NodeopsNoLeader
    expr: max by (cluster, namespace) (leader_election_master_status{name="nodeops"}) == 0
    for: 5m
    labels:
      severity: critical
    annotations:
      summary: No nodeops replica is the leader
      description: The controller is running, but no replica holds the leader election Lease. Operations make no progress, and their timeouts keep running.
      runbook_url: https://github.com/nodeops-dev/nodeops/blob/main/docs/runbook/alerts.md#nodeopsnoleader

# This group has its own interval, because Prometheus evaluates rules only once a minute by default.
- name: nodeops-writes
  interval: 15s
  rules:
  # With a scrape every 15 s, this takes two samples, so the pause of a normal switchover does not fire it.
  - alert: NodeopsDatabaseNoWriter
    expr: max by (cluster, namespace, database_namespace, database) (nodeops_database_writable_members) == 0
    for: 15s
    labels:
      severity: critical
    annotations:
      summary: "No server of database {{ $labels.database_namespace }}/{{ $labels.database }} takes writes"
      description: "Read the runbook before you make a server writable. To see the cause: kubectl get databasecluster -n {{ $labels.database_namespace }} {{ $labels.database }} -o wide"
      runbook_url: https://github.com/nodeops-dev/nodeops/blob/main/docs/runbook/alerts.md#nodeopsdatabasenowriter
