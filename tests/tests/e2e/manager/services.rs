//! cluster-proxy's ConfigMap of exposed Services.

use spokewire_api::configuration::EXPOSED_SERVICES_VALID;

use super::*;

const NAME: &str = "cluster-proxy-exposed-services";

async fn exposed_are(hub: &Hub, wanted: &[&str]) {
    eventually(&format!("{wanted:?} are exposed"), async || {
        let exposed = settings(hub).await?.spoke_defaults.exposed_services;
        ensure!(exposed.iter().map(|entry| &entry.service).eq(wanted), "{exposed:?}");
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn a_malformed_key_exposes_nothing_new_and_holds_up_no_other() {
    let hub =
        managed(json!({"spokeDefaults": {"exposedServices": [{"namespace": "n", "service": "own"}]}})).await;
    let list = |services: &[&str]| {
        String::from_iter(services.iter().map(|name| format!("- namespace: n\n  service: {name}\n")))
    };
    put(&hub, CONFIG_MAP, NAME, json!({"data": {"one.yaml": list(&["a"]), "two.yaml": list(&["b", "c"])}}))
        .await;
    exposed_are(&hub, &["own", "a", "b", "c"]).await;

    hub.manager(0).stop().await.must();
    let malformed = list(&["a", "new", "typo"]) + "  prot: 80\n";
    put(&hub, CONFIG_MAP, NAME, json!({"data": {"one.yaml": malformed, "two.yaml": list(&["b"])}})).await;
    hub.manager(0).restart().await.must();
    let message = reason_is(&hub, EXPOSED_SERVICES_VALID, "InvalidList").await;
    assert_has(message, "key one.yaml: entry 3 has the unknown field \"prot\"");
    assert_eq!(event(&hub, "InvalidList", "one.yaml").await, "Warning");
    exposed_are(&hub, &["own", "a", "b"]).await;

    api(&hub, CONFIG_MAP).delete(NAME, &Default::default()).await.must();
    exposed_are(&hub, &["own"]).await;
    reason_is(&hub, EXPOSED_SERVICES_VALID, "Accepted").await;
}
