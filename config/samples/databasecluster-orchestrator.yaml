# A MySQL cluster whose switchovers go through orchestrator.
# The controller needs --orchestrator-url=http://mysql-operator.mysql-operator
apiVersion: nodeops.dev/v1alpha1
kind: DatabaseCluster
metadata: {name: billing, namespace: shop}
spec:
  statefulSets: [billing-mysql]
  container: mysql
  minMembers: 2
  mysql:
    roleLabel: {key: role, primary: master, replica: replica}
    orchestrator: {url: "http://mysql-operator.mysql-operator"}
