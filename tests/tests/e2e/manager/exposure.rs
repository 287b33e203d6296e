//! Services and Ingresses, and the addresses that are read from them.

use spokewire_api::{
    configuration::EXPOSED,
    names::{GATEWAY_TLS_SECRET, TUNNEL_TLS_SECRET},
};

use super::*;

/// The names in a Secret's certificate, as OpenSSL prints them.
pub async fn certificate_names(hub: &Hub, secret: &str) -> String {
    let chain = secret_text(hub, secret, "tls.crt").await.must();
    Run::new("openssl", "x509 -noout -ext subjectAltName").stdin(chain).ok().await
}

pub async fn tunnel_is_at(hub: &Hub, address: &str) {
    status_where(hub, &format!("the tunnel is at {address}"), |status| {
        (status.tunnel_address.as_deref() == Some(address)).then_some(())
    })
    .await;
}

#[tokio::test]
async fn a_load_balancers_address_goes_into_the_certificate_and_the_tokens() {
    let hub = managed(json!({})).await;
    let annotations = json!({"example.com/internal": "true"});
    let gateway = json!({"type": "LoadBalancer", "address": "Hub.Example:443", "domain": "fleet.example"});
    hub.configure(json!({"tunnel": {"type": "LoadBalancer", "address": null, "annotations": annotations}, "gateway": gateway})).await;
    assert_has(reason_is(&hub, EXPOSED, "AddressPending").await, "has not been given a load balancer");
    assert_eq!(
        object(&hub, SERVICE, "spokewire-tunnel").await.must()["metadata"]["annotations"],
        annotations
    );
    assert_eq!(object(&hub, SERVICE, "spokewire-gateway").await.must()["spec"]["ports"][1]["port"], 443);

    let assigned = json!({"loadBalancer": {"ingress": [{"hostname": "lb.example"}, {"ip": "2001:db8::1"}]}});
    for service in ["spokewire-tunnel", "spokewire-gateway"] {
        set_status(&hub, SERVICE, service, assigned.clone()).await;
    }
    reason_is(&hub, EXPOSED, "Exposed").await;
    let token = hub.install.register("edge", json!({})).await.must();
    assert_eq!(token.hub.addresses, ["lb.example:8091", "[2001:db8::1]:8091"]);
    assert_has(certificate_names(&hub, TUNNEL_TLS_SECRET).await, "DNS:lb.example");
    assert_eq!(hub.configuration().await.status.unwrap().gateway_url.unwrap(), "https://hub.example");
    let names = certificate_names(&hub, GATEWAY_TLS_SECRET).await;
    for name in [
        "DNS:hub.example",
        "DNS:*.fleet.example",
        "DNS:localhost",
        "Address:127.0.0.1",
        "DNS:spokewire-gateway.",
    ] {
        assert_has(&names, name);
    }
}

#[tokio::test]
async fn a_node_port_is_advertised_at_ready_nodes() {
    let hub = managed(json!({})).await;
    for (name, ready, addresses) in [
        ("down", "False", json!([{"type": "InternalIP", "address": "192.0.2.1"}])),
        (
            "public",
            "True",
            json!([{"type": "InternalIP", "address": "192.0.2.2"}, {"type": "ExternalIP", "address": "198.51.100.2"}]),
        ),
        ("private", "True", json!([{"type": "InternalIP", "address": "192.0.2.3"}])),
    ] {
        let status = json!({"conditions": [{"type": "Ready", "status": ready}], "addresses": addresses});
        let node = serde_json::from_value(json!({"metadata": {"name": name}, "status": status})).must();
        hub.cluster.all::<k8s_openapi::api::core::v1::Node>().create(&Default::default(), &node).await.must();
    }
    configure(&hub, json!({"tunnel": {"type": "NodePort", "address": null}})).await;
    let port = &object(&hub, SERVICE, "spokewire-tunnel").await.must()["spec"]["ports"][0]["nodePort"];
    tunnel_is_at(&hub, &format!("192.0.2.3:{port}")).await;
    let token = hub.install.register("edge", json!({})).await.must();
    assert_eq!(token.hub.addresses, [format!("192.0.2.3:{port}"), format!("198.51.100.2:{port}")]);
    hub.cluster.kubectl("delete nodes --all").ok().await;
}

#[tokio::test]
async fn an_ingress_passes_tls_through_for_each_name() {
    let gateway = json!({
        "type": "Ingress",
        "address": "hub.example",
        "domain": "fleet.example",
        "ingressClassName": "nginx",
        "annotations": {"team": "a"},
    });
    let hub = managed(json!({"gateway": gateway})).await;
    reason_is(&hub, EXPOSED, "Exposed").await;
    let mut hosts = Vec::new();
    for mut ingress in owned(&hub, INGRESS).await.must() {
        let annotations = &ingress["metadata"]["annotations"];
        assert_eq!(
            [&annotations["nginx.ingress.kubernetes.io/ssl-passthrough"], &annotations["team"]],
            ["true", "a"]
        );
        assert_eq!(ingress["spec"]["ingressClassName"], "nginx");
        hosts.push(ingress["spec"]["rules"][0]["host"].take().to_string());
    }
    hosts.sort();
    assert_eq!(hosts, ["\"*.fleet.example\"", "\"hub.example\""]);
}

#[tokio::test]
async fn the_network_policy_follows_the_ports_in_use() {
    let hub = managed(json!({"konnectivity": {"enabled": true}})).await;
    let oidc = json!([{"issuer": "https://login.example:5556/dex", "audiences": ["hub"]}]);
    hub.install.register("edge", json!({"authentication": {"oidc": oidc}})).await.must();
    let numbers = |rule: &Value| {
        Vec::from_iter(rule["ports"].as_array().unwrap().iter().map(|port| port["port"].as_u64().unwrap()))
    };
    let policy = eventually("the issuer is allowed", async || {
        let policy = object(&hub, POLICY, PROXY_SERVER).await?["spec"].take();
        ensure!(numbers(&policy["egress"][1]).contains(&5556), "{policy}");
        Ok(policy)
    })
    .await;
    assert!(numbers(&policy["egress"][1]).contains(&hub.cluster.port.number().into()));
    assert_eq!(numbers(&policy["ingress"][0]), [9092, 8091, 8443, 8080, 8090]);
    assert_eq!(numbers(&policy["ingress"][1]), [8093]);
    assert_eq!(policy["ingress"][1]["from"].as_array().unwrap().len(), 2);
}
