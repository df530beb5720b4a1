# Drains a node, terminates its machine once someone approves, and deletes the Node.
apiVersion: nodeops.dev/v1alpha1
kind: NodeOperation
metadata:
  name: remove-worker-1
spec:
  type: Decommission
  node: worker-1
  timeouts: {PreTerminateHooks: 8h}
  hooks:
  - name: sign-off
    at: BeforeTerminate
    approval: {}
