{{- define "spokewire.scrapeRules" }}
- nonResourceURLs: [/metrics, /metrics/*]
  verbs: [get]
{{- end }}

{{- define "spokewire.discoveryRules" }}
- apiGroups: [""]
  resources: [services, endpoints, pods]
  verbs: [get, list, watch]
- apiGroups: [discovery.k8s.io]
  resources: [endpointslices]
  verbs: [get, list, watch]
{{- end }}

{{- $prometheus := list }}
{{- range .Values.prometheus.serviceAccounts }}
{{- $prometheus = append $prometheus (merge (dict "kind" "ServiceAccount") .) }}
{{- end }}
{{- $scrapers := $prometheus }}
{{- if ne .Values.monitoring.agent "none" }}
{{- $scrapers = concat $scrapers (include "spokewire.accountSubjects" (list . "spokewire-metrics") | fromJsonArray) }}
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "spokewire.metadata" (list . "monitoring" "spokewire-metrics") | nindent 2 }}
automountServiceAccountToken: false
---
# The token that the monitors scrape with. Kubernetes fills it in.
apiVersion: v1
kind: Secret
metadata:
  {{- include "spokewire.metadata" (list . "monitoring" "spokewire-metrics-token") | nindent 2 }}
  annotations:
    kubernetes.io/service-account.name: spokewire-metrics
type: kubernetes.io/service-account-token
{{- end }}
{{- $role := dict "root" . "component" "monitoring" "name" "spokewire-metrics" }}
{{ include "spokewire.role" (merge (dict "kind" "ClusterRole" "subjects" (toJson $scrapers) "rules" (include "spokewire.scrapeRules" .)) $role) }}
{{ include "spokewire.role" (merge (dict "kind" "Role" "subjects" (toJson $prometheus) "rules" (include "spokewire.discoveryRules" .)) $role) }}
