# A rolling upgrade of shop/orders, with a backup before each member is touched.
apiVersion: v1
kind: PodTemplate
metadata: {name: mysql-backup, namespace: nodeops-system}
template:
  spec:
    containers:
    - name: dump
      image: mysql:8.4.2
      command: [sh, -ec]
      args:
      - >-
        mysqldump --defaults-extra-file=/credentials/my.cnf --host="$NODEOPS_MEMBER.orders.$NODEOPS_NAMESPACE"
        --all-databases --single-transaction --routines --events --result-file="/backups/$NODEOPS_OPERATION.sql"
      volumeMounts:
      - {name: credentials, mountPath: /credentials, readOnly: true}
      - {name: backups, mountPath: /backups}
    volumes:
    - {name: credentials, secret: {secretName: mysql-backup}}
    - {name: backups, persistentVolumeClaim: {claimName: mysql-backups}}
---
apiVersion: nodeops.dev/v1alpha1
kind: NodeOperationRequest
metadata: {name: orders-to-8-4}
spec:
  database: {namespace: shop, name: orders}
  template:
    type: Upgrade
    upgrade: {image: "mysql:8.4.2"}
    hooks:
    - {name: backup, at: BeforeStart, job: {template: mysql-backup}}
