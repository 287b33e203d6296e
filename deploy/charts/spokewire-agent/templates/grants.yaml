{{- /* One binding for each role and namespace. A binding's role cannot change, so it is part of the name. */}}
{{- $bindings := dict }}
{{- range $index, $grant := .Values.grants }}
{{- if eq (empty $grant.user) (empty $grant.group) }}
{{- fail (printf "grants[%d] needs either user or group" $index) }}
{{- end }}
{{- $name := $grant.user | default $grant.group }}
{{- $prefix := $.Values.identityPrefix }}
{{- if and (empty $prefix) (hasPrefix "system:" $name) }}
{{- $prefix = "cluster:hub:" }}
{{- end }}
{{- $kind := ternary "Group" "User" (empty $grant.user) }}
{{- $subject := dict "apiGroup" "rbac.authorization.k8s.io" "kind" $kind "name" (print $prefix $name) }}
{{- $key := printf "%s/%s" ($grant.namespace | default "") $grant.clusterRole }}
{{- $_ := set $bindings $key (append (get $bindings $key | default list) $subject) }}
{{- end }}
{{- range $key, $subjects := $bindings }}
{{- $namespace := splitList "/" $key | first }}
{{- $role := splitList "/" $key | last }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ ternary "ClusterRoleBinding" "RoleBinding" (empty $namespace) }}
metadata:
  {{- include "spokewire.clusterMetadata" (list $ "agent" (printf "%s:grant:%s" (include "spokewire.clusterName" $) $role)) | nindent 2 }}
  {{- with $namespace }}
  namespace: {{ toJson . }}
  {{- end }}
roleRef: {{ include "spokewire.roleRef" (list "ClusterRole" $role) }}
subjects: {{ uniq $subjects | toJson }}
{{- end }}
