{{/* Each chart must install by itself, so `make generate` copies this file from the hub's to the agent's. */}}

{{/* Takes the component's name. */}}
{{- define "spokewire.selector" -}}
app.kubernetes.io/name: spokewire
app.kubernetes.io/component: {{ . }}
{{- end }}

{{/* Takes the root context and the component's name. */}}
{{- define "spokewire.labels" -}}
{{- $root := first . -}}
{{ include "spokewire.selector" (last .) }}
app.kubernetes.io/instance: {{ toJson $root.Release.Name }}
app.kubernetes.io/version: {{ toJson $root.Chart.AppVersion }}
app.kubernetes.io/managed-by: {{ toJson $root.Release.Service }}
{{- end }}

{{/* Takes the root context, the component's name and the object's name. */}}
{{- define "spokewire.metadata" -}}
name: {{ toJson (last .) }}
namespace: {{ toJson (first .).Release.Namespace }}
labels: {{- include "spokewire.labels" (initial .) | nindent 2 }}
{{- end }}

{{- define "spokewire.clusterMetadata" -}}
name: {{ toJson (last .) }}
labels: {{- include "spokewire.labels" (initial .) | nindent 2 }}
{{- end }}

{{- define "spokewire.image" -}}
{{ .Values.image | default (printf "localhost/%s:%s" .Chart.Name .Chart.AppVersion) }}
{{- end }}

{{/* Takes the kind and the name of a role. */}}
{{- define "spokewire.roleRef" -}}
{{ toJson (dict "apiGroup" "rbac.authorization.k8s.io" "kind" (first .) "name" (last .)) }}
{{- end }}

{{/* Takes the root context and the name of a ServiceAccount in the release's namespace. */}}
{{- define "spokewire.accountSubjects" -}}
{{ toJson (list (dict "kind" "ServiceAccount" "name" (last .) "namespace" (first .).Release.Namespace)) }}
{{- end }}

{{/* Takes the pod's values and the component's name. An old pod stays until its replacement is ready. */}}
{{- define "spokewire.rollout" -}}
replicas: {{ (first .).replicas }}
revisionHistoryLimit: 3
strategy:
  type: RollingUpdate
  rollingUpdate: {maxSurge: 100%, maxUnavailable: 0}
selector:
  matchLabels: {{- include "spokewire.selector" (last .) | nindent 4 }}
{{- end }}

{{/* Takes the root context, the pod's values and the component's name. */}}
{{- define "spokewire.disruptionBudget" -}}
{{- if gt (int (index . 1).replicas) 1 -}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "spokewire.metadata" (list (first .) (last .) (print "spokewire-" (last .))) | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "spokewire.selector" (last .) | nindent 6 }}
{{- end }}
{{- end }}

{{/* Takes the pod's values and the component's name. */}}
{{- define "spokewire.podMetadata" -}}
labels: {{ merge (include "spokewire.selector" (last .) | fromYaml) ((first .).podLabels | default dict) | toJson }}
{{- with (first .).podAnnotations }}
annotations: {{ toJson . }}
{{- end }}
{{- end }}

{{/* Takes the root context and the pod's values. It names no user, so that OpenShift can pick one. */}}
{{- define "spokewire.podSpec" -}}
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}
{{- with (first .).Values.imagePullSecrets }}
imagePullSecrets: {{ toJson . }}
{{- end }}
{{- range $field, $value := pick (last .) "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
{{- with $value }}
{{ $field }}: {{ toJson . }}
{{- end }}
{{- end }}
{{- end }}

{{/* Takes the pod's values and the component's name. */}}
{{- define "spokewire.spread" -}}
{{- $selector := include "spokewire.selector" (last .) | fromYaml -}}
{{- with (first .).topologySpreadConstraints -}}
topologySpreadConstraints: {{ toJson . }}
{{- else -}}
topologySpreadConstraints:
  {{- range list "topology.kubernetes.io/zone" "kubernetes.io/hostname" }}
  - topologyKey: {{ . }}
    maxSkew: 1
    whenUnsatisfiable: ScheduleAnyway
    labelSelector: {matchLabels: {{ toJson $selector }}}
    matchLabelKeys: [pod-template-hash]
  {{- end }}
{{- end }}
{{- end }}

{{/* Takes the root context and the pod's values. */}}
{{- define "spokewire.container" -}}
image: {{ include "spokewire.image" (first .) | toJson }}
imagePullPolicy: {{ (first .).Values.imagePullPolicy }}
resources: {{ (last .).resources | default dict | toJson }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{- define "spokewire.metricsPort" -}}
{{ ternary 9090 8443 (default false .Values.monitoring.plainHttp) }}
{{- end }}

{{- define "spokewire.portsAndProbes" -}}
ports:
  - {name: probes, containerPort: 8080}
  - {name: metrics, containerPort: {{ include "spokewire.metricsPort" . }}}
livenessProbe:
  httpGet: {path: /healthz, port: probes}
  timeoutSeconds: 5
  failureThreshold: 6
readinessProbe:
  httpGet: {path: /readyz, port: probes}
  periodSeconds: 2
  timeoutSeconds: 2
{{- end }}

{{- define "spokewire.podIdentity" -}}
- {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
- {name: POD_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
{{- end }}

{{- define "spokewire.ingress" -}}
- ports:
    - {protocol: TCP, port: 8080}
    - {protocol: TCP, port: {{ include "spokewire.metricsPort" . }}}
{{- end }}

{{/*
DNS and the API server. They are allowed by port, because neither need run in a pod and their addresses
change. A policy sees the port behind a Service, which for OpenShift's DNS is 5353.
*/}}
{{- define "spokewire.clusterEgress" -}}
{{- $ports := .Values.networkPolicies.apiServerPorts | default list -}}
{{- range (lookup "discovery.k8s.io/v1" "EndpointSlice" "default" "kubernetes").ports -}}
{{- $ports = append $ports .port -}}
{{- end -}}
- ports:
    - {protocol: UDP, port: 53}
    - {protocol: TCP, port: 53}
    - {protocol: UDP, port: 5353}
    - {protocol: TCP, port: 5353}
    {{- range toStrings $ports | uniq }}
    - {protocol: TCP, port: {{ . }}}
    {{- end }}
{{- end }}
