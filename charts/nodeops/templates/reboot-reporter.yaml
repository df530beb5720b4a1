{{- if and ((.Values.rebootReporter).needsRestarting).enabled (not .Values.rebootReporter.enabled) }}
  {{- fail "rebootReporter.needsRestarting only creates a file, so it needs rebootReporter.enabled" }}
{{- end }}
{{- if (.Values.rebootReporter).enabled }}
{{- $values := .Values.rebootReporter }}
{{- range include "nodeops.load" (list $ "reboot-reporter.yaml") | fromJsonArray }}
  {{- if eq .kind "DaemonSet" }}
    {{- $template := .spec.template }}
    {{- $container := first $template.spec.containers }}
    {{- $_ := merge $template.metadata.labels ($.Values.commonLabels | default dict) }}
    {{- $_ = set $container "image" (include "nodeops.image" $) }}
    {{- with $.Values.image.pullPolicy }}{{ $_ = set $container "imagePullPolicy" . }}{{ end }}
    {{- with $.Values.image.pullSecrets }}{{ $_ = set $template.spec "imagePullSecrets" . }}{{ end }}
    {{- with $values.resources }}{{ $_ = set $container "resources" . }}{{ end }}
    {{- range $field, $value := pick $values "tolerations" "priorityClassName" }}
      {{- if $value }}{{ $_ = set $template.spec $field $value }}{{ end }}
    {{- end }}
    {{- $_ = set $template.spec "nodeSelector" (merge (dict) ($values.nodeSelector | default dict) $template.spec.nodeSelector) }}
    {{- with $values.file }}
      {{- $_ = set (first $template.spec.volumes).hostPath "path" (dir .) }}
      {{- $_ = set $container "args" (append (initial $container.args) (printf "--file=%s/%s" (first $container.volumeMounts).mountPath (base .))) }}
    {{- end }}
  {{- end }}
  {{- include "nodeops.print" (list $ .) }}
{{- end }}

{{- if ($values.needsRestarting).enabled }}
  {{- $object := include "nodeops.load" (list $ "needs-restarting.yaml") | fromJsonArray | first }}
  {{- $template := $object.spec.template }}
  {{- $container := first $template.spec.containers }}
  {{- $_ := merge $template.metadata.labels (.Values.commonLabels | default dict) }}
  {{- with (.Values.templates).image }}{{ $_ = set $container "image" . }}{{ end }}
  {{- with .Values.image.pullSecrets }}{{ $_ = set $template.spec "imagePullSecrets" . }}{{ end }}
  {{- range $field, $value := pick $values "tolerations" "priorityClassName" }}
    {{- if $value }}{{ $_ = set $template.spec $field $value }}{{ end }}
  {{- end }}
  {{- $_ = set $template.spec "nodeSelector" (merge (dict) ($values.needsRestarting.nodeSelector | default dict) ($values.nodeSelector | default dict) $template.spec.nodeSelector) }}
  {{- range $container.env }}
    {{- if and (eq .name "REBOOT_FILE") $values.file }}{{ $_ = set . "value" $values.file }}{{ end }}
  {{- end }}
  {{- include "nodeops.print" (list $ $object) }}
{{- end }}
{{- end }}
