{{- define "spokewire.joinSecret" -}}
{{ .Values.existingJoinSecret | default "spokewire-agent-join" }}
{{- end }}

{{/* Holds the namespace, so that one cluster can run agents for several hubs. */}}
{{- define "spokewire.clusterName" -}}
spokewire-agent:{{ .Release.Namespace }}
{{- end }}

{{/* An argument or variable, kept from the kubelet's expansion of $(NAME). */}}
{{- define "spokewire.literal" -}}
{{ replace "$" "$$" . | toJson }}
{{- end }}

{{/* drainTimeout in seconds. */}}
{{- define "spokewire.drainSeconds" -}}
{{- $units := dict "d" 86400 "h" 3600 "m" 60 "s" 1 -}}
{{- $seconds := 0 -}}
{{- range regexFindAll "[0-9]+[dhms]" .Values.drainTimeout -1 -}}
{{- $seconds = add $seconds (mul (atoi (regexFind "[0-9]+" .)) (get $units (trunc -1 .))) -}}
{{- end -}}
{{ $seconds }}
{{- end }}

{{/* Empty with no proxy. */}}
{{- define "spokewire.proxyPort" -}}
{{- with .Values.proxy -}}
{{- if .port -}}
{{ .port }}
{{- else if .existingSecret -}}
{{- fail "proxy.existingSecret needs proxy.port, so that the NetworkPolicy can allow the proxy" -}}
{{- else if .url -}}
{{- $url := trim .url -}}
{{ regexFind ":[0-9]+/?$" $url | trimAll ":/" | default (ternary "443" "80" (hasPrefix "https:" (lower $url))) }}
{{- end -}}
{{- end -}}
{{- end }}
