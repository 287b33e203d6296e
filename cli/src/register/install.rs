//! The agent chart's values for one registration.

use std::ops::RangeInclusive;

use serde_json::{Value, json};
use spokewire_api::{ProxyConfiguration, names::TUNNEL_PORT, settings::ExposedService};

use super::{Args, Registered};
use crate::enrollment::Standing;

const NODE_PORTS: RangeInclusive<u16> = 30_000..=32_767;

/// Only what must change, since Helm keeps the release's other values. It replaces a list whole, so each
/// starts from the one in `previous`, where that is known.
pub fn values(
    args: &Args,
    one: &Registered,
    configuration: &ProxyConfiguration,
    previous: Option<&Value>,
) -> Value {
    let mut values = json!({});
    let extended = |pointer: &str, more: Vec<Value>| {
        let old = previous.and_then(|previous| previous.pointer(pointer)?.as_array().cloned());
        old.into_iter().flatten().chain(more).fold(Vec::new(), |mut all, item| {
            if !all.contains(&item) {
                all.push(item);
            }
            all
        })
    };

    let is_first_install = previous.is_none() && !matches!(one.standing, Standing::Joined);
    let default = &configuration.spec.agent;
    if let Some(image) = args.agent_image.as_ref().or(default.image.as_ref().filter(|_| is_first_install)) {
        values["image"] = json!(image);
    }
    if let Some(policy) = default.image_pull_policy.filter(|_| is_first_install) {
        values["imagePullPolicy"] = json!(policy);
    }
    if !args.grants.is_empty() {
        values["grants"] = extended("/grants", args.grants.iter().map(|grant| json!(grant)).collect()).into();
    }

    let exposed = if previous.is_some() { &args.expose } else { &one.spoke.spec.settings.exposed_services };
    if !args.expose.is_empty() || is_first_install && !exposed.is_empty() {
        let allowance = |it: &ExposedService| json!(format!("{}/{}", it.namespace, it.service));
        values["allowedServices"] =
            extended("/allowedServices", exposed.iter().map(allowance).collect()).into();
    }

    if let Standing::Invited { token, .. } = &one.standing {
        values["joinToken"] = token.reveal().into();
        let ports = token.hub.addresses.iter().filter_map(|address| port_of(address));
        let unusual = ports.filter(|port| ![443, TUNNEL_PORT].contains(port) && !NODE_PORTS.contains(port));
        let ports = extended("/networkPolicies/extraHubPorts", unusual.map(Value::from).collect());
        if !ports.is_empty() {
            values["networkPolicies"] = json!({"extraHubPorts": ports});
        }
    }
    values
}

fn port_of(address: &str) -> Option<u16> {
    address.parse::<http::Uri>().ok()?.port_u16()
}
