apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: nodeops
  namespace: nodeops-system
  labels:
    app.kubernetes.io/name: nodeops
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: nodeops
  endpoints:
  - port: metrics
    scheme: https
    bearerTokenFile: /var/run/secrets/kubernetes.io/serviceaccount/token
    # The certificate is self-signed, unless --metrics-cert-path names one.
    tlsConfig: {insecureSkipVerify: true}
