# Upgrades the control plane, and then the workers. apt-upgrade is a PodTemplate
# that an admin has installed in the controller's namespace.
apiVersion: nodeops.dev/v1alpha1
kind: NodeOperationRequest
metadata:
  name: upgrade-control-plane
spec:
  nodeSelector:
    matchExpressions:
    - {key: node-role.kubernetes.io/control-plane, operator: Exists}
  template:
    type: Upgrade
    upgrade: {template: apt-upgrade, version: v1.34.3}
---
apiVersion: nodeops.dev/v1alpha1
kind: NodeOperationRequest
metadata:
  name: upgrade-workers
spec:
  after: [upgrade-control-plane]
  nodeSelector:
    matchExpressions:
    - {key: node-role.kubernetes.io/control-plane, operator: DoesNotExist}
  template:
    type: Upgrade
    upgrade: {template: apt-upgrade, version: v1.34.3}
  groupBy: topology.kubernetes.io/zone
  concurrency: 6
  concurrencyPerGroup: 2
  maxUnavailable: 8
  ttlSecondsAfterFinished: 604800
