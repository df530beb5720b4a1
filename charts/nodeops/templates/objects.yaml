{{- /*
Every object but the Deployment, from the copies that make generate keeps in
generated/. They are data and not templates, since the alerts have braces of their own.
*/ -}}
{{- $wanted := dict
  "CustomResourceDefinition" .Values.crds.install
  "PriorityClass" (empty .Values.priorityClassName)
  "ServiceMonitor" .Values.serviceMonitor.enabled
  "PrometheusRule" .Values.prometheusRule.enabled
}}
{{- $metadata := dict
  "CustomResourceDefinition" (dict "annotations" (dict "helm.sh/resource-policy" "keep"))
  "ServiceAccount" (dict "annotations" .Values.serviceAccount.annotations)
  "ServiceMonitor" (dict "labels" .Values.serviceMonitor.labels)
  "PrometheusRule" (dict "labels" .Values.prometheusRule.labels)
}}
{{- range .Files.Get "generated/objects.yaml" | replace "nodeops-system" .Release.Namespace | splitList "\n---\n" }}
{{- $object := fromYaml . }}
{{- if and $object.kind (dig (toString $object.kind) true $wanted) }}
{{- range $field, $added := dig $object.kind dict $metadata }}
{{- if $added }}{{ $_ := mergeOverwrite $object.metadata (dict $field $added) }}{{ end }}
{{- end }}
---
{{ toYaml $object }}
{{- end }}
{{- end }}
