# Takes a kubeadm node to a version. A node that already has it is left alone.
apiVersion: nodeops.dev/v1alpha1
kind: NodeOperation
metadata:
  name: upgrade-worker-1
spec:
  type: Upgrade
  node: worker-1
  upgrade:
    template: kubeadm-upgrade
    version: v1.34.3
