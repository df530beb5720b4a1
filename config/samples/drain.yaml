# Empties one node, and holds it out of service until a Join.
apiVersion: nodeops.dev/v1alpha1
kind: NodeOperation
metadata:
  name: drain-worker-1
spec:
  type: Drain
  node: worker-1
  reason: replace a disk
  timeouts: {Draining: 45m}
  ttlSecondsAfterFinished: 86400
  drain:
    rules:
    - {namespaces: [ci], action: Wait}
    - {selector: {matchLabels: {app: csi}}, action: Evict, order: 10}
    loadBalancerDelay: 2m
