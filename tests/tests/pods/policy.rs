//! What a set of NetworkPolicies allows. The rig's network does not enforce them, so the tests work it out.

use std::{collections::BTreeMap, net::IpAddr};

use ipnet::IpNet;
use k8s_openapi::{
    api::{
        core::v1::Pod,
        networking::v1::{NetworkPolicy, NetworkPolicyPeer, NetworkPolicyPort},
    },
    apimachinery::pkg::{apis::meta::v1::LabelSelector, util::intstr::IntOrString},
};
use kube::{
    ResourceExt,
    core::{Selector, SelectorExt},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Direction {
    Ingress,
    Egress,
}

/// A connection, from where one pod stands.
pub struct Connection<'a> {
    pub pod: &'a Pod,
    pub direction: Direction,
    pub peer_address: IpAddr,
    pub peer: Option<&'a Pod>,
    pub protocol: &'a str,
    pub port: u16,
}

impl Connection<'_> {
    pub fn is_allowed(&self, policies: &[NetworkPolicy]) -> bool {
        let kind = format!("{:?}", self.direction);
        let own = policies.iter().filter(|policy| policy.namespace() == self.pod.namespace());
        let specs = own.filter_map(|policy| policy.spec.clone()).filter(|spec| {
            spec.policy_types.iter().flatten().any(|of| *of == kind)
                && selects(spec.pod_selector.as_ref(), self.pod.labels())
        });
        let specs: Vec<_> = specs.collect();
        specs.is_empty()
            || specs.into_iter().any(|spec| match self.direction {
                Direction::Ingress => {
                    spec.ingress.into_iter().flatten().any(|rule| self.meets(rule.from, rule.ports))
                }
                Direction::Egress => {
                    spec.egress.into_iter().flatten().any(|rule| self.meets(rule.to, rule.ports))
                }
            })
    }

    fn meets(&self, peers: Option<Vec<NetworkPolicyPeer>>, ports: Option<Vec<NetworkPolicyPort>>) -> bool {
        let (peers, ports) = (peers.unwrap_or_default(), ports.unwrap_or_default());
        (peers.is_empty() || peers.iter().any(|peer| self.is_with(peer)))
            && (ports.is_empty() || ports.iter().any(|port| self.is_to(port)))
    }

    fn is_with(&self, peer: &NetworkPolicyPeer) -> bool {
        if let Some(block) = &peer.ip_block {
            let holds =
                |range: &String| range.parse().is_ok_and(|net: IpNet| net.contains(&self.peer_address));
            return holds(&block.cidr) && !block.except.iter().flatten().any(holds);
        }
        let Some(pod) = self.peer else { return false };
        let namespace = [("kubernetes.io/metadata.name".to_owned(), pod.namespace().unwrap_or_default())];
        let in_namespace = match &peer.namespace_selector {
            Some(selector) => selects(Some(selector), &namespace.into()),
            None => pod.namespace() == self.pod.namespace(),
        };
        in_namespace && selects(peer.pod_selector.as_ref(), pod.labels())
    }

    fn is_to(&self, rule: &NetworkPolicyPort) -> bool {
        let port = i32::from(self.port);
        let server = if self.direction == Direction::Ingress { Some(self.pod) } else { self.peer };
        rule.protocol.as_deref().unwrap_or("TCP") == self.protocol
            && match &rule.port {
                None => true,
                Some(IntOrString::Int(first)) => (*first..=rule.end_port.unwrap_or(*first)).contains(&port),
                Some(IntOrString::String(name)) => {
                    server.is_some_and(|pod| declared_ports(pod).get(name) == Some(&port))
                }
            }
    }
}

/// By name.
pub fn declared_ports(pod: &Pod) -> BTreeMap<String, i32> {
    let containers = pod.spec.iter().flat_map(|spec| &spec.containers);
    let ports = containers.flat_map(|container| container.ports.iter().flatten());
    let name = |number: i32, name: &Option<String>| name.clone().unwrap_or_else(|| number.to_string());
    ports.map(|port| (name(port.container_port, &port.name), port.container_port)).collect()
}

fn selects(selector: Option<&LabelSelector>, labels: &BTreeMap<String, String>) -> bool {
    selector.is_none_or(|selector| Selector::try_from(selector.clone()).is_ok_and(|it| it.matches(labels)))
}
