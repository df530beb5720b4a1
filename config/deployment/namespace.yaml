apiVersion: v1
kind: Namespace
metadata:
  name: nodeops-system
  labels:
    # For the Jobs that upgrade nodes. The controller's own pods meet "restricted".
    pod-security.kubernetes.io/enforce: privileged
