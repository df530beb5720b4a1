# Sends the controller's Lease requests to the API server's priority level for leader election, as Kubernetes does for
# its own controllers. Otherwise they queue behind a large roll's requests, and the leader loses its lease and restarts.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: nodeops-leader-election
spec:
  priorityLevelConfiguration: {name: leader-election}
  matchingPrecedence: 250
  distinguisherMethod: {type: ByUser}
  rules:
  - subjects:
    - kind: ServiceAccount
      serviceAccount: {namespace: nodeops-system, name: "*"}
    resourceRules:
    - apiGroups: [coordination.k8s.io]
      resources: [leases]
      verbs: [get, create, update]
      namespaces: [nodeops-system]
