//! A new tunnel address reaches the agents before the old one goes.

use spokewire_api::{configuration::EXPOSED, names::TUNNEL_TLS_SECRET};

use super::{
    exposure::{certificate_names, tunnel_is_at},
    *,
};

#[tokio::test]
async fn the_old_address_is_served_until_the_agent_knows_the_new_one() {
    let hub = Hub::start().await;
    let spoke = hub.spoke().start().await;
    let old = format!("localhost:{}", hub.tunnel.address.port());
    configure(&hub, json!({"tunnel": {"type": "Ingress", "address": old}})).await;
    reason_is(&hub, EXPOSED, "Exposed").await;

    spoke.agent.signal(Signal::STOP);
    let new = Relay::to(&[hub.replica(0).ports.tunnel.address]);
    configure(&hub, json!({"tunnel": {"type": "ClusterIP", "address": new.address}})).await;
    hub.manager(0).restart().await.must();
    configure(&hub, json!({"proxyServer": {"replicas": 3}})).await;
    assert_has(reason_is(&hub, EXPOSED, "HandingOver").await, old);
    assert_eq!(owned(&hub, INGRESS).await.must().len(), 1);

    spoke.agent.signal(Signal::CONT);
    reason_is(&hub, EXPOSED, "Exposed").await;
    assert_eq!(owned(&hub, INGRESS).await.must().len(), 0);
    hub.tunnel.point_to(&[]);
    spoke.agent.restart().await.must();
    assert!(new.accepted() > 0);
}

#[tokio::test]
async fn undoing_a_mistyped_address_brings_the_agent_back() {
    let hub = Hub::start().await;
    let spoke = hub.spoke().start().await;
    let nowhere = Relay::to(&[]);
    configure(&hub, json!({"tunnel": {"address": nowhere.address}})).await;
    reason_is(&hub, EXPOSED, "Exposed").await;
    hub.tunnel.point_to(&[]);
    hub.tunnel.cut();
    hub.install.spoke_is(&spoke.name, "Connected", false).await.must();

    configure(&hub, json!({"tunnel": {"address": hub.tunnel.address}})).await;
    hub.tunnel.point_to(&[hub.replica(0).ports.tunnel.address]);
    hub.connected(&spoke.name).await;
}

#[tokio::test]
async fn old_ports_load_balancers_and_names_stay_for_an_agent_that_is_away() {
    let hub = Hub::start().await;
    let spoke = hub.spoke().start().await;
    spoke.agent.kill();
    let service = async || object(&hub, SERVICE, "spokewire-tunnel").await.must();
    let node_ports = |service: &Value| {
        json!(Vec::from_iter(
            service["spec"]["ports"].as_array().unwrap().iter().map(|port| &port["nodePort"])
        ))
    };

    // The lowest node ports are never allocated at random.
    for port in [30001, 30002] {
        hub.configure(json!({"tunnel": {"type": "NodePort", "address": "node.example", "nodePort": port}}))
            .await;
        tunnel_is_at(&hub, &format!("node.example:{port}")).await;
    }
    assert_eq!(node_ports(&service().await), json!([30002, 30001]));
    let annotations = json!({"example.com/internal": "true"});
    let tunnel = json!({"type": "LoadBalancer", "address": "lb.example", "nodePort": null, "annotations": annotations});
    configure(&hub, json!({"tunnel": tunnel})).await;
    configure(&hub, json!({"tunnel": {"type": "ClusterIP", "address": "last.example", "annotations": null}}))
        .await;
    assert_has(reason_is(&hub, EXPOSED, "HandingOver").await, "node.example:30002, lb.example:8091");
    let held = service().await;
    assert_eq!(node_ports(&held), json!([30002, 30001]));
    assert_eq!(
        (&held["spec"]["type"], &held["metadata"]["annotations"]),
        (&json!("LoadBalancer"), &annotations)
    );
    assert_has(certificate_names(&hub, TUNNEL_TLS_SECRET).await, "DNS:lb.example");

    hub.spokes().delete(&spoke.name, &Default::default()).await.must();
    reason_is(&hub, EXPOSED, "Exposed").await;
    assert_eq!(node_ports(&service().await), json!([null]));
    assert!(!certificate_names(&hub, TUNNEL_TLS_SECRET).await.contains("lb.example"));
}
