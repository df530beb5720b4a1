{{- $selector := dict "app.kubernetes.io/name" "nodeops" "app.kubernetes.io/component" "controller" -}}
{{- $args := list -}}
{{- $volumes := .Values.volumes | default list -}}
{{- $mounts := .Values.volumeMounts | default list -}}
{{- with .Values.notifications -}}
  {{- $slack := .slack | default dict -}}
  {{- $webhook := .webhook | default dict -}}
  {{- if ne (empty $slack.channel) (empty $slack.tokenSecret) -}}
    {{- fail "notifications.slack needs both channel and tokenSecret" -}}
  {{- end -}}
  {{- if and (or $webhook.url $webhook.urlSecret $webhook.tokenSecret $webhook.caSecret) (eq (empty $webhook.url) (empty $webhook.urlSecret)) -}}
    {{- fail "notifications.webhook needs exactly one of url and urlSecret" -}}
  {{- end -}}
  {{- range $flag, $value := dict "cluster-name" .clusterName "slack-channel" $slack.channel "webhook-url" $webhook.url -}}
    {{- if $value -}}
      {{- $args = append $args (printf "--notify-%s=%s" $flag $value) -}}
    {{- end -}}
  {{- end -}}
  {{- $sources := list -}}
  {{- range $file, $secret := dict "slack-token" $slack.tokenSecret "webhook-url" $webhook.urlSecret "webhook-token" $webhook.tokenSecret "webhook-ca" $webhook.caSecret -}}
    {{- if $secret -}}
      {{- $args = append $args (printf "--notify-%s-file=/etc/nodeops/notifications/%s" $file $file) -}}
      {{- $sources = append $sources (dict "secret" (dict "name" $secret.name "items" (list (dict "key" $secret.key "path" $file)))) -}}
    {{- end -}}
  {{- end -}}
  {{- if $sources -}}
    {{- $volumes = append $volumes (dict "name" "notifications" "projected" (dict "sources" $sources)) -}}
    {{- $mounts = append $mounts (dict "name" "notifications" "mountPath" "/etc/nodeops/notifications" "readOnly" true) -}}
  {{- end -}}
{{- end -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: nodeops
  namespace: {{ .Release.Namespace }}
  labels:
    app.kubernetes.io/name: nodeops
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: {{- toYaml $selector | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (dict) $selector .Values.podLabels | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: nodeops
      priorityClassName: {{ .Values.priorityClassName | default "nodeops" | quote }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets: {{- toYaml . | nindent 6 }}
      {{- end }}
      nodeSelector: {{- toYaml .Values.nodeSelector | nindent 8 }}
      tolerations: {{- toYaml .Values.tolerations | nindent 8 }}
      affinity:
        {{- with .Values.affinity }}
        {{- toYaml . | nindent 8 }}
        {{- else }}
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - weight: 100
            podAffinityTerm:
              topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {{ toJson $selector }}
          - weight: 50
            podAffinityTerm:
              topologyKey: topology.kubernetes.io/zone
              labelSelector:
                matchLabels: {{ toJson $selector }}
        {{- end }}
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      {{- with $volumes }}
      volumes: {{- toYaml . | nindent 6 }}
      {{- end }}
      containers:
      - name: controller
        image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
        {{- with .Values.image.pullPolicy }}
        imagePullPolicy: {{ . }}
        {{- end }}
        args:
        - --namespace=$(POD_NAMESPACE)
        {{- with $args }}{{ toYaml . | nindent 8 }}{{ end }}
        {{- with .Values.args }}{{ toYaml . | nindent 8 }}{{ end }}
        env:
        - name: POD_NAME
          valueFrom: {fieldRef: {fieldPath: metadata.name}}
        - name: POD_NAMESPACE
          valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
        {{- with .Values.env }}{{ toYaml . | nindent 8 }}{{ end }}
        {{- with $mounts }}
        volumeMounts: {{- toYaml . | nindent 8 }}
        {{- end }}
        ports:
        - {name: metrics, containerPort: 8443}
        - {name: health, containerPort: 8081}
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
        resources: {{- toYaml .Values.resources | nindent 10 }}
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
        terminationMessagePolicy: FallbackToLogsOnError
