# Replaces named nodes one at a time, and passes over any that has gone. It needs a machine provider.
apiVersion: nodeops.dev/v1alpha1
kind: NodeOperationRequest
metadata:
  name: replace-bad-disks
spec:
  nodes: [worker-7, worker-12, worker-31]
  skipMissing: true
  template:
    type: Cycle
    reason: failing disks
