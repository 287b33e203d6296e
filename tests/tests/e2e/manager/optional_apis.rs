//! Objects of APIs that a cluster may lack, or get later. A server-side apply refuses any unknown field.

use spokewire_api::configuration::{CERTIFICATES_READY, EXPOSED, MONITORING_READY, READY};

use super::{drift::assert_repaired, exposure::tunnel_is_at, *};

async fn only(hub: &Hub, kind: Kind) -> (String, Value) {
    let mut found = owned(hub, kind).await.must();
    assert_eq!(found.len(), 1, "{found:?}");
    (found[0]["metadata"]["name"].as_str().unwrap().to_owned(), found[0]["spec"].take())
}

#[tokio::test]
async fn routes_are_made_once_their_apis_arrive() {
    let hub = managed(json!({})).await;
    hub.configure(json!({
        "tunnel": {"type": "Route", "address": null},
        "gateway": {"type": "TLSRoute", "address": null, "parentRef": {"name": "edge", "sectionName": "tls"}},
    }))
    .await;
    let message = reason_is(&hub, EXPOSED, "APIMissing").await;
    assert_has(&message, "spec.tunnel.type needs the API routes.route.openshift.io");
    assert_has(&message, "spec.gateway.type needs the API tlsroutes.gateway.networking.k8s.io");
    reason_is(&hub, READY, "Progressing").await;

    install_crds(&hub, &[GATEWAY]).await;
    let listener = json!({"name": "tls", "protocol": "TLS", "port": 8443, "hostname": "*.apps.example"});
    put(&hub, GATEWAY, "edge", json!({"spec": {"listeners": [listener]}})).await;
    install_crds(&hub, &[TLS_ROUTE, ROUTE]).await;
    eventually("the Route is made", async || object(&hub, ROUTE, "spokewire-tunnel").await).await;
    let router = |status| {
        let condition = json!({"type": "Admitted", "status": status, "message": "a host is claimed"});
        json!({"ingress": [{"host": "chosen.example", "conditions": [condition]}]})
    };
    set_status(&hub, ROUTE, "spokewire-tunnel", router("False")).await;
    assert_has(reason_is(&hub, EXPOSED, "RouteRejected").await, "a host is claimed");
    set_status(&hub, ROUTE, "spokewire-tunnel", router("True")).await;
    reason_is(&hub, EXPOSED, "Exposed").await;
    tunnel_is_at(&hub, "chosen.example:443").await;
    let url = hub.configuration().await.status.unwrap().gateway_url.unwrap();
    assert_eq!(url, "https://spokewire-gateway.apps.example:8443");

    let (name, spec) = only(&hub, TLS_ROUTE).await;
    assert_eq!(spec["hostnames"], json!(["spokewire-gateway.apps.example"]));
    assert_repaired(&hub, TLS_ROUTE, &name, "/spec", &[json!({"spec": {"hostnames": ["other.example"]}})])
        .await;

    let gateway =
        json!({"type": "Route", "address": "hub.example", "domain": "fleet.example", "parentRef": null});
    configure(&hub, json!({"tunnel": {"address": "given.example"}, "gateway": gateway})).await;
    reason_is(&hub, EXPOSED, "Exposed").await;
    reason_is(&hub, READY, "Progressing").await;
    let routes = owned(&hub, ROUTE).await.must();
    let hosts = std::collections::BTreeSet::from_iter(
        routes.iter().map(|route| route["spec"]["host"].as_str().unwrap()),
    );
    assert_eq!(hosts, ["given.example", "hub.example", "wildcard.fleet.example"].into());
    assert_eq!(owned(&hub, TLS_ROUTE).await.must().len(), 0);
    let name = routes[0]["metadata"]["name"].as_str().unwrap();
    assert_repaired(&hub, ROUTE, name, "/spec", &[json!({"spec": {"tls": {"termination": "edge"}}})]).await;
}

#[tokio::test]
async fn monitors_and_certificates_are_made_once_their_apis_arrive() {
    let hub = managed(json!({
        "gateway": {"address": "hub.example", "extraAddresses": ["192.0.2.1"]},
        "certificates": {"gateway": {"issuerRef": {"name": "acme", "kind": "ClusterIssuer"}}},
        "monitoring": {"labels": {"release": "stack"}},
    }))
    .await;
    assert_has(
        reason_is(&hub, MONITORING_READY, "APIMissing").await,
        "servicemonitors.monitoring.coreos.com",
    );
    assert_has(reason_is(&hub, CERTIFICATES_READY, "APIMissing").await, "certificates.cert-manager.io");
    install_crds(&hub, &[CERTIFICATE, SERVICE_MONITOR, SCRAPE_CONFIG]).await;
    reason_is(&hub, MONITORING_READY, "MonitorsCreated").await;
    reason_is(&hub, CERTIFICATES_READY, "SourceUnusable").await;
    reason_is(&hub, READY, "Progressing").await;

    let (name, spec) = only(&hub, CERTIFICATE).await;
    assert_eq!((&spec["dnsNames"], &spec["ipAddresses"]), (&json!(["hub.example"]), &json!(["192.0.2.1"])));
    let issued = Authority::new("public").must().server(&["hub.example", "192.0.2.1"]).must();
    let [certificate, key] = [issued.certificate, issued.key].map(|pem| k8s_openapi::ByteString(pem.into()));
    put(
        &hub,
        SECRET,
        spec["secretName"].as_str().unwrap(),
        json!({"data": {"tls.crt": certificate, "tls.key": key}}),
    )
    .await;
    reason_is(&hub, CERTIFICATES_READY, "Issued").await;
    assert_eq!(hub.configuration().await.status.unwrap().gateway_ca, None);
    assert_repaired(&hub, CERTIFICATE, &name, "/spec", &[json!({"spec": {"isCA": true}})]).await;

    let (_, agents) = only(&hub, SCRAPE_CONFIG).await;
    let monitors = owned(&hub, SERVICE_MONITOR).await.must();
    assert!(
        monitors.len() == 2
            && monitors.iter().all(|monitor| monitor["metadata"]["labels"]["release"] == "stack")
    );
    let endpoints = monitors.iter().map(|monitor| &monitor["spec"]["endpoints"][0]);
    let roots = secret_text(&hub, METRICS_TLS_SECRET, "ca.crt").await.must();
    for scrape in endpoints.chain([&agents, &agents["httpSDConfigs"][0]]) {
        let tls = &scrape["tlsConfig"];
        assert_eq!(
            (&tls["ca"]["secret"]["name"], &tls["insecureSkipVerify"]),
            (&json!(METRICS_TLS_SECRET), &Value::Null)
        );
        Caller::new(hub.manager(0).metrics.address, &roots)
            .host(tls["serverName"].as_str().unwrap())
            .tls(&[])
            .await
            .must();
        object(&hub, SECRET, scrape["authorization"]["credentials"]["name"].as_str().unwrap()).await.must();
    }
    assert_repaired(&hub, SERVICE_MONITOR, PROXY_SERVER, "/spec", &[json!({"spec": {"sampleLimit": 1}})])
        .await;
    assert_repaired(&hub, SCRAPE_CONFIG, "spokewire-agents", "/spec", &[json!({"spec": {"scheme": "HTTP"}})])
        .await;

    configure(
        &hub,
        json!({"monitoring": {"agent": "prometheus.io/builtin"}, "certificates": {"gateway": null}}),
    )
    .await;
    for kind in [SERVICE_MONITOR, SCRAPE_CONFIG, CERTIFICATE] {
        assert_eq!(owned(&hub, kind).await.must().len(), 0, "{kind:?}");
    }
    let service = object(&hub, SERVICE, "spokewire-proxy-server-metrics").await.must();
    assert_eq!(service["metadata"]["annotations"]["prometheus.io/port"], "8443");
}
