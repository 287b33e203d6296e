//! Finds the addresses of an exposed port: those in the spec, or else those in the objects' statuses.

use k8s_openapi::api::core::v1::Node;
use serde_json::Value;
use spokewire_api::configuration::{Exposure, ExposureKind};

use super::{
    address::{Address, HTTPS_PORT, Port, service_host},
    exposure::{route_kind, route_name},
    missing_api,
};
use crate::{
    hub::{
        inputs::Inputs,
        objects::{Kind, items, objection},
    },
    verdict::Verdict,
};

pub const ADDRESS_PENDING: &str = "AddressPending";
/// How many nodes' addresses are advertised for a NodePort.
const NODES: usize = 3;

#[derive(Default)]
pub struct Location {
    /// The advertised one first. Empty until that is known.
    pub addresses: Vec<Address>,
    /// Why they may not work yet.
    pub problem: Option<Verdict>,
}

/// `last` are the addresses advertised so far.
pub fn locate(inputs: &Inputs, port: Port, last: &[Address]) -> Location {
    let exposure = port.exposure(&inputs.spec);
    let found = discover(inputs, port, last);
    let usual_port = match exposure.kind {
        ExposureKind::ClusterIP | ExposureKind::LoadBalancer => Some(port.number()),
        ExposureKind::NodePort => node_port(inputs, port),
        ExposureKind::Ingress | ExposureKind::Route | ExposureKind::TLSRoute => Some(HTTPS_PORT),
    };
    let complete = |(host, port): (&str, Option<u16>)| Some(Address::new(host, port.or(usual_port)?));
    let mut addresses = match Address::given(exposure) {
        Some(given) => Vec::from_iter(complete(given)),
        None => found,
    };
    let problem = problem(inputs, port, addresses.first());
    for extra in exposure.extra_addresses.iter().filter_map(|text| complete(Address::split(text))) {
        if !addresses.is_empty() && !addresses.contains(&extra) {
            addresses.push(extra);
        }
    }
    Location { addresses, problem }
}

fn discover(inputs: &Inputs, port: Port, last: &[Address]) -> Vec<Address> {
    let exposure = port.exposure(&inputs.spec);
    match exposure.kind {
        ExposureKind::ClusterIP => {
            vec![Address::new(&service_host(port.service(), &inputs.namespace), port.number())]
        }
        ExposureKind::NodePort => {
            node_port(inputs, port).map_or(Vec::new(), |port| nodes(&inputs.nodes, port, last))
        }
        ExposureKind::LoadBalancer => load_balancers(inputs, port),
        ExposureKind::Route => {
            let route = inputs.live(Kind::Route, &route_name(port, None));
            let routers = route.into_iter().flat_map(|route| items(&route.data["status"]["ingress"]));
            let admitted = routers.filter(|router| objection(router, "Admitted").is_none());
            admitted
                .filter_map(|router| Some(Address::new(router["host"].as_str()?, HTTPS_PORT)))
                .take(1)
                .collect()
        }
        ExposureKind::TLSRoute => Vec::from_iter(
            inputs.gateways.get(&port).and_then(|gateway| listener(&gateway.data, port, exposure)),
        ),
        ExposureKind::Ingress => Vec::new(),
    }
}

/// The one that the Service really has, so that a port which could not be allocated is never advertised.
fn node_port(inputs: &Inputs, port: Port) -> Option<u16> {
    let ports = &inputs.live(Kind::Service, port.service())?.data["spec"]["ports"];
    let allocated =
        items(ports).find(|entry| entry["name"] == port.name())?["nodePort"].as_u64()?.try_into().ok()?;
    port.exposure(&inputs.spec).node_port.is_none_or(|wanted| wanted == allocated).then_some(allocated)
}

/// Those already advertised come first, so that a new node moves nobody.
fn nodes(nodes: &[Node], port: u16, last: &[Address]) -> Vec<Address> {
    let address = |node: &Node| {
        let status = node.status.as_ref()?;
        status.conditions.iter().flatten().find(|found| found.type_ == "Ready" && found.status == "True")?;
        let of_type = |kind: &str| status.addresses.iter().flatten().find(|address| address.type_ == kind);
        Some(Address::new(&of_type("ExternalIP").or_else(|| of_type("InternalIP"))?.address, port))
    };
    let mut addresses: Vec<_> = nodes.iter().filter_map(address).collect();
    addresses.sort_by_key(|address| {
        last.iter().position(|known| known.host == address.host).unwrap_or(usize::MAX)
    });
    addresses.truncate(NODES);
    addresses
}

fn load_balancers(inputs: &Inputs, port: Port) -> Vec<Address> {
    let service = inputs.live(Kind::Service, port.service());
    let ingress =
        service.into_iter().flat_map(|service| items(&service.data["status"]["loadBalancer"]["ingress"]));
    let hosts = ingress.filter_map(|entry| entry["hostname"].as_str().or(entry["ip"].as_str()));
    hosts.map(|host| Address::new(host, port.number())).collect()
}

/// A Gateway's TLS listener. Under a wildcard, each port takes the name of its Service.
fn listener(gateway: &Value, port: Port, exposure: &Exposure) -> Option<Address> {
    let section = exposure.parent_ref.as_ref()?.section_name.as_deref();
    let mut listeners = items(&gateway["spec"]["listeners"]).filter(|listener| listener["protocol"] == "TLS");
    let listener = listeners.find(|listener| section.is_none_or(|section| listener["name"] == section))?;
    let assigned = items(&gateway["status"]["addresses"]).find(|address| address["type"] == "Hostname");
    let host = listener["hostname"].as_str().or_else(|| assigned?["value"].as_str())?;
    Some(Address::new(&host.replace('*', port.service()), listener["port"].as_u64()?.try_into().ok()?))
}

fn problem(inputs: &Inputs, port: Port, address: Option<&Address>) -> Option<Verdict> {
    let (exposure, field, service) = (port.exposure(&inputs.spec), port.name(), port.service());
    let pending = |cause: &str| {
        Some(Verdict::no(ADDRESS_PENDING, format!("the {field} is not reachable yet: {cause}")))
    };
    let Some(kind) = route_kind(exposure.kind) else {
        return match exposure.kind {
            ExposureKind::LoadBalancer if load_balancers(inputs, port).is_empty() => {
                pending(&format!("the Service {service} has not been given a load balancer"))
            }
            ExposureKind::NodePort if node_port(inputs, port).is_none() => {
                pending(&format!("the Service {service} has not been given its node port"))
            }
            _ if address.is_none() => {
                pending(&format!("no ready node has an address; set spec.{field}.address"))
            }
            _ => None,
        };
    };
    if let Some(missing) = missing_api(inputs, kind, &format!("spec.{field}.type")) {
        return Some(missing);
    }
    let generated = kind == Kind::Route && Address::given(exposure).is_none();
    if address.is_none() && !generated {
        return pending(&format!(
            "its Gateway is absent or has no TLS listener with a host name; set spec.{field}.address"
        ));
    }
    let key =
        kind.named(route_name(port, address.filter(|_| !generated).map(|address| address.host.as_str())));
    let Some(route) = inputs.objects.get(&key) else { return pending(&format!("{key} does not exist")) };
    let status = &route.data["status"];
    let routers = items(&status["ingress"]).map(|router| objection(router, "Admitted"));
    let answers: Vec<_> =
        routers.chain(items(&status["parents"]).map(|parent| objection(parent, "Accepted"))).collect();
    match answers.first() {
        Some(Some(cause)) if !answers.contains(&None) => {
            Some(Verdict::no("RouteRejected", format!("{key} was rejected: {cause}")))
        }
        _ if address.is_none() => pending(&format!("no router has given {key} a host")),
        _ => None,
    }
}
