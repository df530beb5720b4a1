# Both replicas start on one node and are slow to get ready, so a drain that
# ignored the budget would leave none.
apiVersion: apps/v1
kind: Deployment
metadata: {name: cart, namespace: default}
spec:
  replicas: 2
  selector: {matchLabels: {app: cart}}
  template:
    metadata: {labels: {app: cart}}
    spec:
      containers:
      - name: web
        image: localhost/busybox:1
        command: [sh, -c]
        args:
        - |
          trap 'exit 0' TERM
          hostname >/tmp/index.html
          sleep 3
          httpd -f -p 8080 -h /tmp &
          wait
        readinessProbe: {httpGet: {port: 8080}, periodSeconds: 1, timeoutSeconds: 10}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: cart, namespace: default}
spec:
  maxUnavailable: 0
  selector: {matchLabels: {app: cart}}
