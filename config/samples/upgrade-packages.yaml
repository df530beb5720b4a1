# Patches a node's packages and reboots it. Install config/templates first.
apiVersion: nodeops.dev/v1alpha1
kind: NodeOperation
metadata:
  name: patch-worker-1
spec:
  type: Upgrade
  node: worker-1
  reason: kernel CVE
  upgrade:
    template: apt-upgrade
    reboot: true
