{{- if eq .Values.monitoring.agent "prometheus.io/operator" }}
{{- $metadata := include "spokewire.metadata" (list . "monitoring" "spokewire") | fromYaml }}
{{- $_ := merge $metadata.labels (.Values.monitoring.labels | default dict) }}
{{- if .Capabilities.APIVersions.Has "monitoring.coreos.com/v1/PrometheusRule" }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{- toYaml $metadata | nindent 2 }}
spec: {{- .Files.Get "files/alerts.yaml" | fromYaml | toYaml | nindent 2 }}
---
{{- end }}
{{- $_ := set $metadata "name" "spokewire-dashboard" }}
{{- $_ := set $metadata.labels "grafana_dashboard" "1" }}
# Grafana's sidecar loads ConfigMaps that have this label.
apiVersion: v1
kind: ConfigMap
metadata: {{- toYaml $metadata | nindent 2 }}
data:
  spokewire.json: {{ .Files.Get "files/dashboard.json" | toJson }}
{{- end }}
