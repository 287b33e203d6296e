{{- /* What the schema cannot check, or could only by printing a credential or a bare pattern. */}}
{{- if and .Values.joinToken .Values.existingJoinSecret }}
{{- fail "set joinToken or existingJoinSecret, not both" }}
{{- end }}
{{- if and .Values.joinToken (not (contains "spokewire1." .Values.joinToken)) }}
{{- fail "joinToken must start with \"spokewire1.\"; one that was read from a Secret needs base64-decoding" }}
{{- end }}
{{- if and .Values.proxy.url .Values.proxy.existingSecret }}
{{- fail "set proxy.url or proxy.existingSecret, not both" }}
{{- end }}
{{- if and .Values.proxy.url (not (regexMatch "(?i)^(https?://)?([^/ ]*@)?[^/@ ]+/?$" (trim .Values.proxy.url))) }}
{{- fail "proxy.url must be http://[USER:PASSWORD@]HOST[:PORT], or the same with https, with the password percent-encoded" }}
{{- end }}
{{- range $name, $pem := dict "proxy.ca" .Values.proxy.ca "serviceCA.pem" .Values.serviceCA.pem }}
{{- if and $pem (or (not (contains "-----BEGIN CERTIFICATE-----" $pem)) (contains "PRIVATE KEY" $pem)) }}
{{- fail (printf "%s must hold PEM certificates and no key; to read a file, use --set-file" $name) }}
{{- end }}
{{- end }}
{{- if hasPrefix "system:" .Values.identityPrefix }}
{{- fail "identityPrefix must not start with \"system:\", which would give hub users this cluster's own identities" }}
{{- end }}
{{- $label := "[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?" }}
{{- range $index, $service := .Values.allowedServices }}
{{- if not (regexMatch (printf `^(\*|%s/(\*|%s))$` $label $label) $service) }}
{{- fail (printf "allowedServices[%d] is %q, but must be NAMESPACE/SERVICE, NAMESPACE/* or *" $index $service) }}
{{- end }}
{{- end }}
