# The agent keeps its key here. RBAC cannot limit `create` by name, so the chart makes the Secret, and
# names no data, so that an upgrade leaves the key alone.
apiVersion: v1
kind: Secret
metadata: {{- include "spokewire.metadata" (list . "agent" "spokewire-agent-identity") | nindent 2 }}
type: Opaque
{{- with .Values.joinToken }}
---
apiVersion: v1
kind: Secret
metadata: {{- include "spokewire.metadata" (list $ "agent" (include "spokewire.joinSecret" $)) | nindent 2 }}
type: Opaque
data:
  token: {{ b64enc . | toJson }}
{{- end }}
{{- with .Values.proxy.url }}
---
apiVersion: v1
kind: Secret
metadata: {{- include "spokewire.metadata" (list $ "agent" "spokewire-agent-proxy") | nindent 2 }}
type: Opaque
data:
  url: {{ trim . | b64enc | toJson }}
{{- end }}
