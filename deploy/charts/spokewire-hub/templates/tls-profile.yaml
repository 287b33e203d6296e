{{- with .Values.tlsProfile }}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "spokewire.metadata" (list $ "manager" "ocm-tls-profile") | nindent 2 }}
data:
  {{- range $key, $value := . }}
  {{ $key }}: {{ join "," $value | toJson }}
  {{- end }}
{{- end }}
