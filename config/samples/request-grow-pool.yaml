# Adds three machines to a pool of the machine provider, all at once.
apiVersion: nodeops.dev/v1alpha1
kind: NodeOperationRequest
metadata:
  name: grow-workers
spec:
  count: 3
  concurrency: 3
  template: {type: Join, pool: workers}
