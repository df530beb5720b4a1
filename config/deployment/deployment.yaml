apiVersion: apps/v1
kind: Deployment
metadata:
  name: nodeops
  namespace: nodeops-system
  labels:
    app.kubernetes.io/name: nodeops
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: nodeops
      app.kubernetes.io/component: controller
  template:
    metadata:
      labels:
        app.kubernetes.io/name: nodeops
        app.kubernetes.io/component: controller
    spec:
      serviceAccountName: nodeops
      priorityClassName: nodeops
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
      - {key: node-role.kubernetes.io/control-plane, operator: Exists, effect: NoSchedule}
      # Only preferred: with one of two nodes drained, both replicas need the other.
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - weight: 100
            podAffinityTerm:
              topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {app.kubernetes.io/name: nodeops, app.kubernetes.io/component: controller}
          - weight: 50
            podAffinityTerm:
              topologyKey: topology.kubernetes.io/zone
              labelSelector:
                matchLabels: {app.kubernetes.io/name: nodeops, app.kubernetes.io/component: controller}
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
      - name: controller
        image: localhost/nodeops:dev
        args:
        - --namespace=$(POD_NAMESPACE)
        env:
        - name: POD_NAME
          valueFrom: {fieldRef: {fieldPath: metadata.name}}
        - name: POD_NAMESPACE
          valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
        ports:
        - {name: metrics, containerPort: 8443}
        - {name: health, containerPort: 8081}
        # The probes are served only once the first checks of the API server have passed.
        startupProbe:
          httpGet: {path: /healthz, port: health}
          periodSeconds: 2
          failureThreshold: 90
        livenessProbe:
          httpGet: {path: /healthz, port: health}
          timeoutSeconds: 5
        readinessProbe:
          httpGet: {path: /readyz, port: health}
          periodSeconds: 5
          timeoutSeconds: 5
        # No limits: memory grows with the cluster, and a killed controller leaves nodes cordoned.
        resources:
          requests: {cpu: 100m, memory: 192Mi}
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
        terminationMessagePolicy: FallbackToLogsOnError
