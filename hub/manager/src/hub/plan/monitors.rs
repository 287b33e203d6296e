//! How Prometheus finds the manager, the proxy-servers, and through them the agents.

use serde_json::{Value, json};
use spokewire_api::{configuration::MonitoringAgent, names::METRICS_TLS_SECRET};

use super::{
    Plan,
    address::service_host,
    deployment::{self, metrics_port},
    exposure::service,
    missing_api,
    sources::Served,
};
use crate::{
    hub::{
        inputs::Inputs,
        objects::{Desired, Kind, selector},
    },
    verdict::Verdict,
};

/// The chart makes this one, so that it works before there is a configuration.
const MANAGER_SERVICE: &str = "spokewire-manager-metrics";
const PROXY_SERVER_SERVICE: &str = "spokewire-proxy-server-metrics";
pub const METRICS_SERVICES: [&str; 2] = [MANAGER_SERVICE, PROXY_SERVER_SERVICE];
const TOKEN_SECRET: &str = "spokewire-metrics-token";

pub fn plan(inputs: &Inputs, plan: &mut Plan) -> Verdict {
    let (monitoring, port) = (&inputs.spec.monitoring, metrics_port(&inputs.spec));
    let scheme = if monitoring.plain_http { "http" } else { "https" };
    let annotations = (monitoring.agent == MonitoringAgent::Builtin).then(|| {
        json!({"prometheus.io/scrape": "true", "prometheus.io/scheme": scheme, "prometheus.io/port": port.to_string()})
    });
    let ports = json!([{"name": "metrics", "port": port, "targetPort": "metrics"}]);
    plan.objects.push(service(PROXY_SERVER_SERVICE, "ClusterIP", ports, json!(annotations)));
    match monitoring.agent {
        MonitoringAgent::None => return Verdict::yes("Disabled", "spec.monitoring.agent is none"),
        MonitoringAgent::Builtin => {
            return Verdict::yes("Annotated", "the metrics Services have prometheus.io annotations");
        }
        MonitoringAgent::Operator => {}
    }

    let access = |service, fields| with_access(inputs, &plan.certificates.metrics, service, fields);
    let monitor = |kind, name: &str, spec: Value| {
        Desired::new(kind, name, json!({"metadata": {"labels": monitoring.labels}, "spec": spec}))
    };
    for (component, service) in [("manager", MANAGER_SERVICE), (deployment::COMPONENT, PROXY_SERVER_SERVICE)]
    {
        // Of the Services with these labels, only one has a port of this name.
        let endpoint = access(service, json!({"port": "metrics", "scheme": scheme}));
        let spec = json!({"selector": {"matchLabels": selector(component)}, "endpoints": [endpoint]});
        plan.objects.push(monitor(Kind::ServiceMonitor, &format!("spokewire-{component}"), spec));
    }
    let url =
        format!("{scheme}://{}:{port}/metrics/spokes", service_host(PROXY_SERVER_SERVICE, &inputs.namespace));
    let agents = json!({
        "relabelings": [{"action": "replace", "targetLabel": "job", "replacement": "spokewire-agents"}],
        "scheme": scheme.to_uppercase(),
        "httpSDConfigs": [access(PROXY_SERVER_SERVICE, json!({"url": url}))],
    });
    plan.objects.push(monitor(Kind::ScrapeConfig, "spokewire-agents", access(PROXY_SERVER_SERVICE, agents)));

    let missing = [Kind::ServiceMonitor, Kind::ScrapeConfig]
        .map(|kind| missing_api(inputs, kind, "spec.monitoring.agent"));
    Verdict::yes("MonitorsCreated", "there are ServiceMonitors for the hub and a ScrapeConfig for the agents")
        .unless(missing.into_iter().flatten())
}

/// Adds the token, and what verifies the certificate.
fn with_access(inputs: &Inputs, certificate: &Served, service: &str, mut fields: Value) -> Value {
    if inputs.spec.monitoring.plain_http {
        return fields;
    }
    // Prometheus dials pods by address, so any name in the certificate will do.
    let host = service_host(service, &inputs.namespace);
    let other = certificate.names.first().filter(|_| !certificate.covers(&host));
    fields["authorization"] =
        json!({"type": "Bearer", "credentials": {"name": TOKEN_SECRET, "key": "token"}});
    fields["tlsConfig"] = json!({
        "serverName": other.map_or(host, |name| name.replace('*', service)),
        "ca": certificate.roots.as_ref().map(|_| json!({"secret": {"name": METRICS_TLS_SECRET, "key": "ca.crt"}})),
    });
    fields
}
