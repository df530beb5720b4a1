# In place of a Cyclops NodeGroup and its observer: replaces each node whose
# launch template, or whose pod of an OnDelete DaemonSet, is out of date.
# The controller needs a --provider.
apiVersion: nodeops.dev/v1alpha1
kind: NodeOperationPolicy
metadata:
  name: cycle-system
spec:
  nodeSelector:
    matchLabels: {role: system}
  triggers:
    outdatedMachine: {interval: 5m}
    daemonSets:
    - {namespace: kube-system, name: node-agent}
  request:
    concurrency: 1
    template:
      type: Cycle
      timeouts: {Draining: 3h}
      drain:
        removeLabels: [serving]
      hooks:
      - name: node-is-healthy
        at: BeforeService
        http: {port: 8080, path: /ready, bodyPattern: Ready}
