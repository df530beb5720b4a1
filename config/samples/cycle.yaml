# Replaces a node. With surge: false, the old machine goes before the new one is made.
apiVersion: nodeops.dev/v1alpha1
kind: NodeOperation
metadata:
  name: replace-worker-1
spec:
  type: Cycle
  node: worker-1
  cycle: {surge: true}
  drain: {awaitWorkloads: true}
