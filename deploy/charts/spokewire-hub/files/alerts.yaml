# A Prometheus rule file. The chart also wraps it in a PrometheusRule.
#
# Every selector names a component, so that no series from an agent can raise or hide an alert.
groups:
  - name: spokewire-spokes
    rules:
      - alert: SpokewireSpokeDown
        expr: |
          max by (spoke) (spokewire_spoke_connected{component="proxy-server"}) == 0
          unless on (spoke) spokewire_spoke_suspended{component="proxy-server"}
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Spoke {{ $labels.spoke }} has no tunnel that carries requests.
          description: Run `spokewire doctor {{ $labels.spoke }}`.
      - alert: SpokewireSpokeErrors
        expr: |
          sum by (spoke) (rate(spokewire_spoke_requests_total{component="proxy-server",class="5xx"}[5m]))
          / sum by (spoke) (rate(spokewire_spoke_requests_total{component="proxy-server"}[5m])) > 0.05
          and on (spoke) spokewire_spoke_connected{component="proxy-server"} == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the requests for spoke {{ $labels.spoke }} fail."
          description: The agent's upstream errors tell its own failures from its API server's.
      - alert: SpokewireSpokeFlapping
        expr: sum by (spoke) (increase(spokewire_spoke_connects_total{component="proxy-server"}[30m])) > 20
        labels: {severity: warning}
        annotations:
          summary: Spoke {{ $labels.spoke }} keeps reconnecting.
          description: Look for a restarting agent, or a middlebox that cuts long connections.
      - alert: SpokewireTLSProfileLag
        expr: |
          max by (spoke) (spokewire_spoke_tls_profile_converged{component="proxy-server"}) == 0
          and on (spoke) spokewire_spoke_connected{component="proxy-server"} == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Spoke {{ $labels.spoke }} does not follow the TLS profile.
          description: Run `spokewire tls show {{ $labels.spoke }}`.

  - name: spokewire-hub
    rules:
      - alert: SpokewireProxyServersDown
        expr: absent(spokewire_up{component="proxy-server"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No proxy-server is being scraped, so every spoke may be unreachable.
          description: Run `spokewire doctor`.
      - alert: SpokewireProxyServersNotReady
        expr: max(spokewire_operand_ready{component="manager"}) == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Not every proxy-server is up to date and available.
          description: The ProxyConfiguration's condition Ready says why.
      - alert: SpokewireNoLeader
        expr: absent(spokewire_leader{component="manager"} == 1)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: No manager leads, so certificates are not renewed and changes are not applied.
          description: Run `spokewire doctor`.
      - alert: SpokewireReconcileFailing
        expr: sum by (reason) (rate(spokewire_reconcile_errors_total{component="manager"}[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The manager keeps failing at the stage {{ $labels.reason }}.
          description: Its log and the ProxyConfiguration's conditions say why.
      - alert: SpokewireTLSProfileInvalid
        expr: max(spokewire_tls_profile_valid{component="manager"}) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The ConfigMap ocm-tls-profile is invalid or deleted, so the last good profile is in force.
          description: Run `spokewire tls show`.
      - alert: SpokewireCertificateExpiring
        expr: |
          min by (certificate) (spokewire_certificate_expiry_timestamp_seconds{component=~"manager|proxy-server"})
          - time() < 7 * 86400
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: The {{ $labels.certificate }} certificate expires within a week.
          description: Run `spokewire doctor`.
