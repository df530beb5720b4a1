apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: nodeops
  namespace: nodeops-system
  labels:
    app.kubernetes.io/name: nodeops
spec:
  # Unlike minAvailable, this lets a lone replica leave its node.
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: nodeops
      app.kubernetes.io/component: controller
