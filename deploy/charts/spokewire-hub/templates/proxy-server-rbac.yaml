{{- define "spokewire.proxyServerClusterRules" }}
# It records an agent's key on the Spoke.
- apiGroups: [spokewire.io]
  resources: [spokes]
  verbs: [get, list, watch, patch]
# The CA of the hub cluster's client certificates, in kube-system.
- apiGroups: [""]
  resources: [configmaps]
  resourceNames: [extension-apiserver-authentication]
  verbs: [get, list, watch]
- nonResourceURLs: [/openid/v1/jwks]
  verbs: [get]
{{ include "spokewire.reviewRules" . }}
{{- end }}

{{- define "spokewire.proxyServerRules" }}
# Neither the CA's keys nor the join tokens.
- apiGroups: [""]
  resources: [secrets]
  resourceNames:
    - spokewire-tunnel-tls
    - spokewire-gateway-tls
    - spokewire-metrics-tls
    - spokewire-peer-tls
    - spokewire-konnectivity-tls
  verbs: [get, list, watch]
- apiGroups: [""]
  resources: [configmaps]
  resourceNames: [spokewire-fleet]
  verbs: [get, list, watch]
# Each replica announces its address in a Lease that is named after its pod.
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [list, watch, create, patch, delete]
{{- end }}
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "spokewire.metadata" (list . "proxy-server" "spokewire-proxy-server") | nindent 2 }}
{{- $role := dict "root" . "component" "proxy-server" "name" "spokewire-proxy-server" "subjects" (include "spokewire.accountSubjects" (list . "spokewire-proxy-server")) }}
{{ include "spokewire.role" (merge (dict "kind" "ClusterRole" "rules" (include "spokewire.proxyServerClusterRules" .)) $role) }}
{{ include "spokewire.role" (merge (dict "kind" "Role" "rules" (include "spokewire.proxyServerRules" .)) $role) }}
