{{- define "spokewire.useRules" }}
- apiGroups: [spokewire.io]
  resources: [spokes/proxy, spokes/services]
  verbs: [use]
{{- end }}

{{- define "spokewire.userRules" }}
{{- include "spokewire.useRules" . }}
- apiGroups: [spokewire.io]
  resources: [spokes, proxyconfigurations]
  verbs: [get, list, watch]
{{- end }}

{{- define "spokewire.adminRules" }}
{{- include "spokewire.useRules" . }}
- apiGroups: [spokewire.io]
  resources: [spokes, proxyconfigurations]
  verbs: [get, list, watch, create, update, patch, delete, deletecollection]
{{- end }}

{{- define "spokewire.adminNamespaceRules" }}
# For join tokens. RBAC cannot match names by pattern, so this reads the CA's keys too.
- apiGroups: [""]
  resources: [secrets]
  verbs: [get, list, watch]
- apiGroups: [""]
  resources: [configmaps]
  verbs: [get, list, watch, create]
- apiGroups: [""]
  resources: [configmaps]
  resourceNames: [ocm-tls-profile, cluster-proxy-exposed-services]
  verbs: [update, patch, delete]
# To see the hub's state, and to reach a gateway that is not exposed.
- apiGroups: [""]
  resources: [pods, pods/log, services]
  verbs: [get, list, watch]
- apiGroups: [""]
  resources: [pods/portforward]
  verbs: [get, create]
- apiGroups: [apps]
  resources: [deployments]
  verbs: [get, list, watch]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [get, list, watch]
{{- end }}

{{- $access := dict "root" . "component" "access" "kind" "ClusterRole" }}
{{- $users := include "spokewire.people" (list "users" .Values.users) }}
{{- $admins := include "spokewire.people" (list "admins" .Values.admins) }}
{{ include "spokewire.role" (merge (dict "name" "spokewire-user" "subjects" $users "rules" (include "spokewire.userRules" .)) $access) }}
{{ include "spokewire.role" (merge (dict "name" "spokewire-admin" "subjects" $admins "rules" (include "spokewire.adminRules" .)) $access) }}
{{ include "spokewire.role" (merge (dict "kind" "Role" "name" "spokewire-admin" "subjects" $admins "rules" (include "spokewire.adminNamespaceRules" .)) $access) }}
{{- if .Values.konnectivity.enabled }}
{{- $client := include "spokewire.people" (list "" (list (dict "user" "spokewire:konnectivity-client"))) }}
{{ include "spokewire.role" (merge (dict "name" "spokewire-konnectivity-client" "subjects" $client "rules" (include "spokewire.useRules" .)) $access) }}
{{- end }}
