{{- /*
Helm installs crds/ once and never again. That keeps the Spokes through an uninstall, but leaves updates
to this hook. It runs first, so that one upgrade can both add a field and set it.
*/}}
{{- define "spokewire.hook" -}}
annotations:
  helm.sh/hook: pre-install,pre-upgrade
  helm.sh/hook-weight: {{ toString . | toJson }}
  helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
{{- end }}
{{- $metadata := include "spokewire.metadata" (list . "crd-update" "spokewire-crd-update") }}
{{- $clusterMetadata := include "spokewire.clusterMetadata" (list . "crd-update" "spokewire-crd-update") }}
{{- $selector := include "spokewire.selector" "crd-update" | fromYaml }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- $metadata | nindent 2 }}
  {{- include "spokewire.hook" 0 | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- $clusterMetadata | nindent 2 }}
  {{- include "spokewire.hook" 0 | nindent 2 }}
rules:
  # A server-side apply that creates is checked by name too.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: [spokes.spokewire.io, proxyconfigurations.spokewire.io]
    verbs: [get, create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- $clusterMetadata | nindent 2 }}
  {{- include "spokewire.hook" 0 | nindent 2 }}
roleRef: {{ include "spokewire.roleRef" (list "ClusterRole" "spokewire-crd-update") }}
subjects: {{ include "spokewire.accountSubjects" (list . "spokewire-crd-update") }}
{{- if .Values.networkPolicies.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- $metadata | nindent 2 }}
  {{- include "spokewire.hook" 0 | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{ toJson $selector }}
  policyTypes: [Ingress, Egress]
  egress: {{- include "spokewire.clusterEgress" . | nindent 4 }}
{{- end }}
---
apiVersion: batch/v1
kind: Job
metadata:
  {{- $metadata | nindent 2 }}
  {{- include "spokewire.hook" 1 | nindent 2 }}
spec:
  backoffLimit: 3
  activeDeadlineSeconds: 600
  template:
    metadata: {{- include "spokewire.podMetadata" (list .Values.manager "crd-update") | nindent 6 }}
    spec:
      restartPolicy: Never
      serviceAccountName: spokewire-crd-update
      {{- include "spokewire.podSpec" (list . .Values.manager) | nindent 6 }}
      containers:
        - name: crd-update
          {{- include "spokewire.container" (list . .Values.manager) | nindent 10 }}
          args: [crds, --apply]
