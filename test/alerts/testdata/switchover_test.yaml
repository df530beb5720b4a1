# For promtool test rules. These alerts must fire within a minute, so they are tested at a finer interval.
rule_files: [../../../config/alerts/rules.yaml]
evaluation_interval: 15s
tests:
- name: writes stop in one database for a minute, and in another for one scrape
  interval: 15s
  input_series:
  - {series: 'nodeops_database_writable_members{pod="a",database="orders",database_namespace="shop"}', values: 1 0 0 0 0 1}
  - {series: 'nodeops_database_writable_members{pod="b",database="orders",database_namespace="shop"}', values: 1 0 0 0 0 1}
  - {series: 'nodeops_database_writable_members{pod="a",database="carts",database_namespace="shop"}', values: 1 0 1 1 1 1}
  # nodeops loses sight of this one, which says nothing of its writes.
  - {series: 'nodeops_database_writable_members{pod="a",database="users",database_namespace="shop"}', values: 1 stale}
  alert_rule_test:
  - {alertname: NodeopsDatabaseNoWriter, eval_time: 15s}
  - alertname: NodeopsDatabaseNoWriter
    eval_time: 30s
    exp_alerts:
    - exp_labels: {severity: critical, database_namespace: shop, database: orders}
      exp_annotations:
        summary: No server of database shop/orders takes writes
        description: "Read the runbook before you make a server writable. To see the cause: kubectl get databasecluster -n shop orders -o wide"
        runbook_url: https://github.com/nodeops-dev/nodeops/blob/main/docs/runbook/alerts.md#nodeopsdatabasenowriter
  - {alertname: NodeopsDatabaseNoWriter, eval_time: 75s}

- name: a switchover cannot be verified, until the hold on the old primary is lifted
  interval: 15s
  input_series:
  - {series: 'nodeops_database_switchover_unverified{pod="a",database="orders",database_namespace="shop",member="orders-0"}', values: _ 1 1 stale}
  - {series: 'nodeops_database_switchover_unverified{pod="b",database="orders",database_namespace="shop",member="orders-0"}', values: _ 1 1 stale}
  alert_rule_test:
  - {alertname: NodeopsSwitchoverUnverified, eval_time: 0s}
  - alertname: NodeopsSwitchoverUnverified
    eval_time: 15s
    exp_alerts:
    - exp_labels: {severity: critical, database_namespace: shop, database: orders, member: orders-0}
      exp_annotations:
        summary: A switchover of database shop/orders could not be verified, and orders-0 may have the only copy of some writes
        description: "Do not rebuild orders-0 or delete its volume. To see what was found: kubectl describe databasecluster -n shop orders"
        runbook_url: https://github.com/nodeops-dev/nodeops/blob/main/docs/runbook/alerts.md#nodeopsswitchoverunverified
  - {alertname: NodeopsSwitchoverUnverified, eval_time: 45s}
