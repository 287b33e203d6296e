//! The proxy-servers' NetworkPolicies.
//!
//! Outside the hub's own pods they name ports and no addresses. An API server's addresses change, and
//! several network plug-ins match no address range against nodes.

use std::collections::BTreeSet;

use http::Uri;
use serde_json::{Value, json};
use spokewire_api::names::{PEER_PORT, PROXY_SERVER};

use super::{
    address::HTTPS_PORT,
    deployment::{self, COMPONENT},
};
use crate::hub::{
    inputs::Inputs,
    objects::{Desired, Kind, selector},
};

/// OpenShift's DNS pods listen on the second.
const DNS_PORTS: [u16; 2] = [53, 5353];
/// Policies see the port behind the Service `kubernetes`, which is usually one of these.
const API_SERVER_PORTS: [u16; 2] = [HTTPS_PORT, 6443];

/// The allows, and then the deny-all.
pub fn objects(inputs: &Inputs) -> Vec<Desired> {
    if !inputs.spec.network_policies.enabled {
        return Vec::new();
    }
    let pods = |component| json!({"podSelector": {"matchLabels": selector(component)}});
    let served = deployment::ports(&inputs.spec).map(|(_, port)| port).filter(|port| *port != PEER_PORT);
    let mut outbound = issuer_ports(inputs);
    outbound.extend(API_SERVER_PORTS.iter().chain(&inputs.api_server_ports));
    let allows = json!({
        "ingress": [
            {"ports": ports("TCP", served)},
            {"ports": ports("TCP", [PEER_PORT]), "from": [pods(COMPONENT), pods("manager")]},
        ],
        "egress": [
            {"ports": ([ports("UDP", DNS_PORTS), ports("TCP", DNS_PORTS)].concat())},
            {"ports": ports("TCP", outbound)},
            {"ports": ports("TCP", [PEER_PORT]), "to": [pods(COMPONENT)]},
        ],
    });
    let allow = policy(PROXY_SERVER, allows);
    let deny = policy(&format!("{PROXY_SERVER}-deny-all"), json!({})).after(allow.key.clone());
    vec![allow, deny]
}

fn policy(name: &str, mut spec: Value) -> Desired {
    spec["podSelector"] = json!({"matchLabels": selector(COMPONENT)});
    spec["policyTypes"] = json!(["Ingress", "Egress"]);
    Desired::new(
        Kind::NetworkPolicy,
        name,
        json!({"metadata": {"labels": selector(COMPONENT)}, "spec": spec}),
    )
}

fn ports(protocol: &str, numbers: impl IntoIterator<Item = u16>) -> Vec<Value> {
    numbers.into_iter().map(|port| json!({"protocol": protocol, "port": port})).collect()
}

fn issuer_ports(inputs: &Inputs) -> BTreeSet<u16> {
    let fleet =
        inputs.spec.spoke_defaults.authentication.iter().flat_map(|accepted| accepted.oidc.iter().flatten());
    let urls = fleet.map(|oidc| &oidc.issuer).chain(&inputs.spoke_issuers);
    urls.filter_map(|url| url.parse::<Uri>().ok()?.port_u16()).filter(|port| *port != 0).collect()
}
