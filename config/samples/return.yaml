# Returns a drained node to service.
apiVersion: nodeops.dev/v1alpha1
kind: NodeOperation
metadata:
  name: return-worker-1
spec:
  type: Join
  node: worker-1
