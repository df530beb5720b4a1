# Adds one machine, whose node enters service once its agent is healthy.
apiVersion: nodeops.dev/v1alpha1
kind: NodeOperation
metadata:
  name: add-worker
spec:
  type: Join
  pool: workers
  hooks:
  - name: agent-healthy
    at: BeforeService
    http: {port: 9100, path: /healthz}
