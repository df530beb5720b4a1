# A ScyllaDB datacenter of three racks, reached through the Manager agents.
apiVersion: nodeops.dev/v1alpha1
kind: DatabaseCluster
metadata: {name: events, namespace: shop}
spec:
  statefulSets: [events-a, events-b, events-c]
  container: scylla
  minMembers: 3
  scylla: {agentTokenSecretName: events-auth-token}
