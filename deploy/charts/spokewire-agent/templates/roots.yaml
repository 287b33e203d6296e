{{- if or .Values.serviceCA.pem .Values.proxy.ca }}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "spokewire.metadata" (list . "agent" "spokewire-agent-roots") | nindent 2 }}
data:
  {{- with .Values.serviceCA.pem }}
  services.crt: {{ toJson . }}
  {{- end }}
  {{- with .Values.proxy.ca }}
  proxy.crt: {{ toJson . }}
  {{- end }}
{{- end }}
