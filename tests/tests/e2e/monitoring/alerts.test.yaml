# For `promtool test rules`. Each case lists every alert that fires, so it also shows which do not.
rule_files: [../../../../deploy/charts/spokewire-hub/files/alerts.yaml]
evaluation_interval: 1m
tests:
  - name: a spoke is down only if no replica has it and it is not suspended
    interval: 1m
    input_series:
      - {series: 'spokewire_spoke_connected{component="proxy-server",instance="a",spoke="gone"}', values: "1 0+0x20"}
      - {series: 'spokewire_spoke_connected{component="proxy-server",instance="a",spoke="split"}', values: "0+0x20"}
      - {series: 'spokewire_spoke_connected{component="proxy-server",instance="b",spoke="split"}', values: "1+0x20"}
      - {series: 'spokewire_spoke_connected{component="proxy-server",instance="a",spoke="paused"}', values: "0+0x20"}
      - {series: 'spokewire_spoke_suspended{component="proxy-server",instance="a",spoke="paused"}', values: "1+0x20"}
    promql_expr_test:
      - {expr: &spokes 'count by (alertname, spoke) (ALERTS{alertstate="firing",spoke!=""})', eval_time: 5m}
      - expr: *spokes
        eval_time: 7m
        exp_samples: [{labels: '{alertname="SpokewireSpokeDown",spoke="gone"}', value: 1}]

  - name: errors count by their share, and only on a connected spoke
    interval: 1m
    input_series:
      - {series: 'spokewire_spoke_connected{component="proxy-server",spoke="sick"}', values: "1+0x20"}
      - {series: 'spokewire_spoke_requests_total{component="proxy-server",spoke="sick",class="2xx"}', values: "0+90x20"}
      - {series: 'spokewire_spoke_requests_total{component="proxy-server",spoke="sick",class="5xx"}', values: "0+10x20"}
      - {series: 'spokewire_spoke_connected{component="proxy-server",spoke="busy"}', values: "1+0x20"}
      - {series: 'spokewire_spoke_requests_total{component="proxy-server",spoke="busy",class="4xx"}', values: "0+900x20"}
      - {series: 'spokewire_spoke_requests_total{component="proxy-server",spoke="busy",class="5xx"}', values: "0+10x20"}
      - {series: 'spokewire_spoke_connected{component="proxy-server",spoke="gone"}', values: "0+0x20"}
      - {series: 'spokewire_spoke_requests_total{component="proxy-server",spoke="gone",class="5xx"}', values: "0+10x20"}
    alert_rule_test:
      - alertname: SpokewireSpokeErrors
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, spoke: sick}
            exp_annotations:
              summary: 10% of the requests for spoke sick fail.
              description: The agent's upstream errors tell its own failures from its API server's.

  - name: a rotation may take a while, and a rollout is not flapping
    interval: 1m
    input_series:
      - {series: 'spokewire_spoke_connected{component="proxy-server",spoke="stuck"}', values: "1+0x30"}
      - {series: 'spokewire_spoke_tls_profile_converged{component="proxy-server",spoke="stuck"}', values: "0+0x30"}
      - {series: 'spokewire_spoke_connected{component="proxy-server",spoke="slow"}', values: "1+0x30"}
      - {series: 'spokewire_spoke_tls_profile_converged{component="proxy-server",spoke="slow"}', values: "1+0x20 0+0x9"}
      - {series: 'spokewire_spoke_connects_total{component="proxy-server",spoke="slow"}', values: "1+0x20 2 3 4+0x7"}
      - {series: 'spokewire_spoke_connects_total{component="proxy-server",spoke="shaky"}', values: "0+1x30"}
    promql_expr_test:
      - expr: *spokes
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="SpokewireTLSProfileLag",spoke="stuck"}', value: 1}
          - {labels: '{alertname="SpokewireSpokeFlapping",spoke="shaky"}', value: 1}

  - name: a healthy hub is quiet, whatever an agent claims
    interval: 1m
    input_series:
      - &up {series: 'spokewire_up{component="proxy-server"}', values: "1+0x30"}
      - &leader {series: 'spokewire_leader{component="manager",instance="a"}', values: "1+0x30"}
      - &standby {series: 'spokewire_leader{component="manager",instance="b"}', values: "0+0x30"}
      - {series: 'spokewire_operand_ready{component="manager"}', values: "1+0x20 0+0x9"}
      - {series: 'spokewire_reconcile_errors_total{component="manager",reason="apply"}', values: "0+0x20 3+0x9"}
      - {series: 'spokewire_certificate_expiry_timestamp_seconds{component="proxy-server",certificate="gateway"}', values: "2592000+0x30"}
      - {series: 'spokewire_certificate_expiry_timestamp_seconds{component="agent",certificate="gateway"}', values: "0+0x30"}
      - {series: 'spokewire_tls_profile_valid{component="agent"}', values: "0+0x30"}
    promql_expr_test:
      - {expr: &firing 'count by (alertname, reason, certificate) (ALERTS{alertstate="firing"})', eval_time: 30m}

  - name: a hub in trouble says how
    interval: 1m
    input_series:
      - *up
      - *leader
      - {series: 'spokewire_operand_ready{component="manager"}', values: "0+0x30"}
      - {series: 'spokewire_tls_profile_valid{component="manager"}', values: "0+0x30"}
      - {series: 'spokewire_reconcile_errors_total{component="manager",reason="apply"}', values: "0+4x30"}
      - {series: 'spokewire_certificate_expiry_timestamp_seconds{component="proxy-server",certificate="gateway"}', values: "86400+0x30"}
    promql_expr_test:
      - expr: *firing
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="SpokewireProxyServersNotReady"}', value: 1}
          - {labels: '{alertname="SpokewireTLSProfileInvalid"}', value: 1}
          - {labels: '{alertname="SpokewireReconcileFailing",reason="apply"}', value: 1}
          - {labels: '{alertname="SpokewireCertificateExpiring",certificate="gateway"}', value: 1}

  - name: a hub that is gone is noticed
    interval: 1m
    input_series:
      - *standby
      - {series: 'spokewire_up{component="agent"}', values: "1+0x30"}
    promql_expr_test:
      - expr: *firing
        eval_time: 15m
        exp_samples:
          - {labels: '{alertname="SpokewireProxyServersDown"}', value: 1}
          - {labels: '{alertname="SpokewireNoLeader"}', value: 1}
