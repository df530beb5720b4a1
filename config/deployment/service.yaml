# Headless, since each replica is scraped by itself.
apiVersion: v1
kind: Service
metadata:
  name: nodeops-metrics
  namespace: nodeops-system
  labels:
    app.kubernetes.io/name: nodeops
spec:
  clusterIP: None
  ports:
  - {name: metrics, port: 8443, targetPort: metrics}
  selector:
    app.kubernetes.io/name: nodeops
    app.kubernetes.io/component: controller
