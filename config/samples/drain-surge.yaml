# Empties one node with no gap in its Deployments: each pod is evicted only
# once its replacement is Ready elsewhere, even a single replica under
# minAvailable: 1. The batch namespace is not worth the spare capacity.
apiVersion: nodeops.dev/v1alpha1
kind: NodeOperation
metadata:
  name: surge-worker-1
spec:
  type: Drain
  node: worker-1
  timeouts: {Draining: 20m}
  drain:
    rules:
    - {namespaces: [batch], action: Evict}
    - {action: Surge}
