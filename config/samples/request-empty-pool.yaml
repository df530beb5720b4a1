# Empties an old pool on Saturday night: 10% at a time, one zone after another.
# The nodes stay cordoned, each under a hold, until a Join or a Decommission.
apiVersion: nodeops.dev/v1alpha1
kind: NodeOperationRequest
metadata:
  name: empty-old-pool
spec:
  nodeSelector:
    matchLabels: {pool: old}
  template:
    type: Drain
    reason: moving to the new pool
  groupBy: topology.kubernetes.io/zone
  oneGroupAtATime: true
  concurrency: 10%
  steerPods: true
  maxFailures: 2
  windows:
  - {schedule: "0 22 * * 6", duration: 8h, timeZone: Europe/Berlin}
