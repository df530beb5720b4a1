# Upgrades the control plane, and then the workers. Install config/templates, and
# run "kubeadm upgrade apply" on the first control-plane node, beforehand.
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
    upgrade: {template: kubeadm-upgrade, version: v1.34.3}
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
    upgrade: {template: kubeadm-upgrade, version: v1.34.3}
  groupBy: topology.kubernetes.io/zone
  concurrency: 6
  concurrencyPerGroup: 2
  maxUnavailable: 8
  ttlSecondsAfterFinished: 604800
