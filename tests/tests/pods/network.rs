//! The policies and the declared ports, against what the pods really do.

use std::{collections::BTreeSet, net::Ipv4Addr};

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::{discovery::v1::EndpointSlice, networking::v1::NetworkPolicy};
use kube::{Api, ResourceExt, api::ListParams};

use crate::{
    fleet::{Fleet, HUB},
    policy::{
        Connection,
        Direction::{Egress, Ingress},
        declared_ports,
    },
    witness::component,
};

/// Judges every connection that was made since before the install.
pub async fn every_connection_is_allowed_by_a_policy(fleet: &Fleet) -> Result<()> {
    // The hook's policy goes with the hook.
    let hooks = fleet.hub.run(&format!("helm get hooks spokewire {HUB}")).await?;
    let hooks = hooks.split("---\n").filter(|object| object.contains("kind: NetworkPolicy"));
    let hooks: Vec<NetworkPolicy> = hooks.map(serde_saphyr::from_str).collect::<Result<_, _>>()?;

    let mut seen = BTreeSet::new();
    for (cluster, witness) in [(&fleet.hub, &fleet.hub_witness), (&fleet.spoke, &fleet.spoke_witness)] {
        let policies =
            Api::<NetworkPolicy>::all(cluster.client().await?).list(&ListParams::default()).await?;
        let policies = [policies.items, hooks.clone()].concat();
        for flow in witness.flows().await? {
            for (direction, own, peer_address) in
                [(Egress, flow.source, flow.destination), (Ingress, flow.destination, flow.source)]
            {
                let (pod, peer) = (witness.pod_at(own), witness.pod_at(peer_address));
                let Some((pod, name)) = pod.as_ref().and_then(|pod| Some((pod, component(pod)?))) else {
                    continue;
                };
                let (protocol, port) = (flow.protocol.as_str(), flow.port);
                let real = Connection { pod, direction, peer_address, peer: peer.as_ref(), protocol, port };
                ensure!(
                    real.is_allowed(&policies),
                    "no policy allows the {name} this {direction:?}: {flow:?}"
                );

                let stray = Connection {
                    peer_address: Ipv4Addr::new(192, 0, 2, 1).into(),
                    peer: None,
                    port: 25,
                    ..real
                };
                ensure!(!stray.is_allowed(&policies), "the {name}'s {direction:?} is not limited");
                seen.insert((name.to_owned(), direction, port));
            }
        }
    }

    let api: EndpointSlice = fleet.hub.get("endpointslice/kubernetes --namespace default").await?;
    let api =
        api.ports.and_then(|ports| ports.first()?.port).context("the API server has no port")?.try_into()?;
    for (name, direction, ports) in [
        ("crd-update", Egress, &[api][..]),
        ("manager", Egress, &[api, 8093]),
        ("manager", Ingress, &[8080]),
        ("proxy-server", Egress, &[api, 8093]),
        ("proxy-server", Ingress, &[8080, 8091, 8093, 9092]),
        ("agent", Egress, &[30091, 8080, 53]),
        ("agent", Ingress, &[8080]),
    ] {
        for &port in ports {
            let kind = (name.to_owned(), direction, port);
            ensure!(seen.contains(&kind), "the witness missed {kind:?}, and saw only {seen:?}");
        }
    }
    Ok(())
}

pub async fn every_declared_port_has_a_listener(fleet: &Fleet) -> Result<()> {
    let mut declared = BTreeSet::new();
    for (cluster, witness) in [(&fleet.hub, &fleet.hub_witness), (&fleet.spoke, &fleet.spoke_witness)] {
        let mut endpoints = BTreeSet::new();
        for pod in witness.present() {
            let address = pod.status.as_ref().and_then(|status| status.pod_ip.clone());
            let address = address.with_context(|| format!("{} has no address", pod.name_any()))?;
            for port in declared_ports(&pod).into_values() {
                declared.insert((component(&pod).unwrap_or_default().to_owned(), port));
                endpoints.insert((address.clone(), port));
            }
        }
        // A slice has its Service's labels, and the port behind each of the Service's.
        let params = ListParams::default().labels("app.kubernetes.io/name=spokewire");
        for slice in Api::<EndpointSlice>::all(cluster.client().await?).list(&params).await? {
            let ports: Vec<i32> = slice.ports.iter().flatten().filter_map(|port| port.port).collect();
            ensure!(!ports.is_empty(), "{} reaches no port", slice.name_any());
            for address in slice.endpoints.iter().flat_map(|endpoint| &endpoint.addresses) {
                endpoints.extend(ports.iter().map(|&port| (address.clone(), port)));
            }
        }
        let dial = |(address, port): &(String, i32)| format!("nc -w 10 {address} {port} -e true");
        let dials = endpoints.iter().map(dial).collect::<Vec<_>>().join("; ");
        cluster.run(&format!("kubectl --namespace spokewire-test exec witness -- sh -ec '{dials}'")).await?;
    }
    let documented = [
        ("agent", &[8080, 8443][..]),
        ("manager", &[8080, 8443]),
        ("proxy-server", &[8080, 8090, 8091, 8093, 8443, 9092]),
    ];
    let documented =
        documented.iter().flat_map(|(name, ports)| ports.iter().map(|&port| (name.to_string(), port)));
    assert_eq!(declared, documented.collect());
    Ok(())
}
