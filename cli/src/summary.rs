//! The hub and its spokes in brief, as `status` and the dashboard show them.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use kube::ResourceExt;
use serde::Serialize;
use spokewire_api::{
    ProxyConfiguration, Spoke,
    spoke::{CONNECTED, REGISTERED, SETTINGS_APPLIED},
};

use crate::tls::compliance;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct HubSummary {
    pub namespace: Option<String>,
    pub gateway: Option<String>,
    pub tunnel: Option<String>,
    pub tls_profile: Option<String>,
    /// Each condition that is not true.
    pub problems: Vec<String>,
}

impl HubSummary {
    pub fn of(configuration: &ProxyConfiguration) -> Self {
        let status = configuration.status.clone().unwrap_or_default();
        let failing = status.conditions.iter().filter(|condition| condition.status != "True");
        let mut problems: Vec<String> =
            failing.map(|it| format!("{} is {}: {}", it.type_, it.status, it.message)).collect();
        if status.conditions.is_empty() {
            problems.push("the manager has not reported yet".to_owned());
        }
        Self {
            namespace: status.namespace,
            gateway: status.gateway_url,
            tunnel: status.tunnel_address,
            tls_profile: compliance::central(configuration).ok().map(|profile| profile.to_string()),
            problems,
        }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct SpokeSummary {
    pub name: String,
    /// `Connected`, or the reason why not.
    pub state: String,
    pub registered: bool,
    pub connected: bool,
    pub settings_applied: bool,
    /// When it last connected or disconnected.
    pub since: Option<Time>,
    pub tls_profile: Option<String>,
    pub agent_version: Option<String>,
    pub kubernetes_version: Option<String>,
    /// The first thing that needs attention.
    pub problem: Option<String>,
    pub labels: BTreeMap<String, String>,
}

impl SpokeSummary {
    pub fn of(spoke: &Spoke) -> Self {
        let unmet = |kind: &str| spoke.condition(kind).filter(|condition| condition.status != "True");
        let obstacle: Option<&Condition> =
            if spoke.spec.suspended { unmet(CONNECTED) } else { unmet(REGISTERED).or(unmet(CONNECTED)) };
        let state = match obstacle {
            Some(condition) => &condition.reason,
            None if spoke.is(CONNECTED) => CONNECTED,
            None => "Pending",
        };
        let status = spoke.status.as_ref();
        let refused = status.map(|status| &status.refused_services).filter(|refused| !refused.is_empty());
        let refused =
            refused.map(|refused| format!("the agent does not allow {}", crate::output::some_of(refused)));
        let profile =
            compliance::reported(spoke).and_then(|tls| compliance::read(&tls.effective_profile).ok());
        Self {
            name: spoke.name_any(),
            state: state.to_owned(),
            registered: spoke.is(REGISTERED),
            connected: spoke.is(CONNECTED),
            settings_applied: spoke.is(SETTINGS_APPLIED),
            since: spoke.condition(CONNECTED).map(|condition| condition.last_transition_time.clone()),
            tls_profile: profile.map(|profile| profile.kind().to_string()),
            agent_version: status.and_then(|status| status.agent_version.clone()),
            kubernetes_version: status.and_then(|status| status.kubernetes_version.clone()),
            problem: obstacle
                .or(unmet(SETTINGS_APPLIED))
                .map(|condition| condition.message.clone())
                .or(refused),
            labels: spoke.labels().clone(),
        }
    }
}
