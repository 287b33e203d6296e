{{- if .Values.networkPolicies.enabled }}
# One object both allows and denies the rest, so the denial can never come before the allows.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "spokewire.metadata" (list . "agent" "spokewire-agent") | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "spokewire.selector" "agent" | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress: {{- include "spokewire.ingress" . | nindent 4 }}
  egress:
    {{- include "spokewire.clusterEgress" . | nindent 4 }}
    # The hub, directly or through a proxy.
    - ports:
        - {protocol: TCP, port: 443}
        - {protocol: TCP, port: 8091}
        - {protocol: TCP, port: 30000, endPort: 32767}
        {{- range .Values.networkPolicies.extraHubPorts }}
        - {protocol: TCP, port: {{ . }}}
        {{- end }}
        {{- with include "spokewire.proxyPort" . }}
        - {protocol: TCP, port: {{ . }}}
        {{- end }}
    {{- with .Values.allowedServices }}
    {{- $namespaces := list }}
    {{- range . }}
    {{- $namespaces = append $namespaces (splitList "/" . | first) }}
    {{- end }}
    # Allowed Services. A policy cannot name a Service, only the namespace of its pods.
    - to:
        {{- if has "*" $namespaces }}
        - namespaceSelector: {}
        {{- else }}
        - namespaceSelector:
            matchExpressions:
              - {key: kubernetes.io/metadata.name, operator: In, values: {{ uniq $namespaces | toJson }}}
        {{- end }}
    {{- end }}
    {{- range .Values.networkPolicies.extraEgress }}
    - {{ toJson . }}
    {{- end }}
{{- end }}
