//! Mutated addresses. The end-to-end tests mutate whole conversations.

use super::{Destination, parse};

#[test]
fn an_address_means_only_what_it_spells() {
    spokewire_fuzz::text(&["edge:443", "Edge.agent.:443", "web.ns.edge:8080"], |address| {
        let Some((spoke, destination)) = parse(address) else { return };
        let host = match destination {
            Destination::Api { agent_namespace: None } => spoke,
            Destination::Api { agent_namespace: Some(namespace) } => format!("{spoke}.{namespace}"),
            Destination::Service(service) => format!("{}.{}.{spoke}", service.name, service.namespace),
        };
        assert!(address.split_once(':').unwrap().0.trim_end_matches('.').eq_ignore_ascii_case(&host));
    });
}
