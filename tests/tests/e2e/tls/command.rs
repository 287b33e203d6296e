//! `spokewire tls`.

use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{Patch, PatchParams};
use serde_json::{Value, json};
use spokewire_runtime::tls::PROFILE_CONFIG_MAP;
use spokewire_tests::*;

use super::{enforces, modern, profile, tls12_server, witness::OLD_CLIENT, write};

async fn central_data(hub: &Hub) -> Value {
    json!(hub.api::<ConfigMap>().get_opt(PROFILE_CONFIG_MAP).await.must().and_then(|written| written.data))
}

#[tokio::test]
async fn a_rotation_goes_from_canary_to_fleet_and_leaves_a_record() {
    let hub = Hub::start().await;
    let (canary, other) =
        tokio::join!(hub.spoke().named("canary").start(), hub.spoke().named("other").start());
    hub.install.register("unborn", json!({})).await.must();
    let label = Patch::Merge(json!({"metadata": {"labels": {"stage": "canary"}}}));
    hub.spokes().patch("canary", &PatchParams::default(), &label).await.must();

    assert_has(
        hub.spokewire("tls set modern -l stage=none").fails().await,
        "no spoke has the labels stage=none",
    );
    assert_has(hub.spokewire("tls set modern --spoke canary,nobody").fails().await, "no such spoke: nobody");
    let manifest = hub.spokewire("tls set modern --spoke canary -o json").json().await;
    assert_eq!(manifest["spec"]["tlsProfile"], json!({"minTLSVersion": "VersionTLS13"}));
    assert_eq!(hub.spokes().get("canary").await.must().spec.tls_profile, None);

    assert_has(hub.spokewire("tls set modern -l stage=canary --wait").ok().await, "Compliant: 1 of 1 spoke");
    assert!(!OLD_CLIENT.is_accepted(canary.agent.metrics.address).await.must());
    OLD_CLIENT.is_soon(true, other.agent.metrics.address).await;
    assert_eq!(central_data(&hub).await, Value::Null);

    write(hub.api(), &json!({"owner": "security", "ciphers": "x", "groups": "P-384"})).await;
    let report = hub.spokewire("tls set Modern --wait").ok().await;
    assert_has(&report, "Central profile: Intermediate -> Modern\n  - version TLSv1.2\n");
    assert_has(&report, "Compliant: 2 of 2 spokes (and 1 suspended or not joined)");
    assert!(!OLD_CLIENT.is_accepted(other.agent.metrics.address).await.must());
    assert_eq!(central_data(&hub).await, json!({"owner": "security", "minTLSVersion": "VersionTLS13"}));

    assert_has(hub.spokewire("tls set --groups X25519").fails().await, "would turn TLS 1.2 back on");
    hub.spokewire("tls set intermediate --spoke canary --wait").ok().await;
    assert_eq!(hub.spokes().get("canary").await.must().spec.tls_profile, None);
    let record = hub.spokewire("tls show -o json").json().await;
    assert_eq!(record["central"]["hash"], profile(&modern()).hash());
    assert_eq!(record["spokes"][2]["state"], "NotJoined");
    assert_eq!(
        record["spokes"][1],
        json!({
            "name": "other",
            "state": "Compliant",
            "source": "central",
            "effectiveProfile": {
                "profileType": "Modern",
                "hash": record["central"]["hash"],
                "minTLSVersion": "VersionTLS13",
                "cipherSuites": ["TLS_AES_128_GCM_SHA256", "TLS_AES_256_GCM_SHA384", "TLS_CHACHA20_POLY1305_SHA256"],
                "groups": record["central"]["groups"],
            },
            "negotiated": {"version": "TLSv1.3", "cipherSuite": "TLS_AES_128_GCM_SHA256", "group": "X25519MLKEM768"},
        })
    );

    other.agent.kill();
    let lag = hub.spokewire("tls set old --wait --timeout 3s").fails().await;
    assert_has(&lag, "left out TLSv1.0");
    assert_has(&lag, "\n  other: ");
    enforces(&hub, &canary, &json!({}), "central").await;
}

#[tokio::test]
async fn a_change_that_would_break_something_is_shown_and_needs_force() {
    let hub = Hub::start().await;
    let cluster = Cluster::east().await;
    let namespace = cluster.namespace("shop").await;
    let (api_server, service) = (tls12_server(&[]), tls12_server(&[&format!("legacy.{namespace}.svc")]));
    let metadata = json!({"name": "legacy", "namespace": namespace});
    cluster.apply(json!({"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": {"ports": [{"port": 443}]}})).await;
    let shop = hub
        .spoke()
        .named("shop")
        .spec(json!({"exposedServices": [{"namespace": namespace, "service": "legacy"}]}))
        .values(json!({"allowedServices": [format!("{namespace}/legacy")]}))
        .arg(format!("--resolve=legacy.{namespace}.svc:443:{}", service.address))
        .arg(format!("--service-ca-file={}", scratch_file("ca.crt", &service.ca_pem)));
    let (shop, _antique) =
        tokio::join!(shop.start(), hub.spoke().named("antique").api_server(&api_server).start());
    let caller = hub.caller(&hub.admin_of(&[&shop]).await);
    let path = shop.path(&format!("/api/v1/namespaces/{namespace}/services/https:legacy:443/proxy-service/"));
    caller.get(&path).await.with_status(200).must();
    for _ in 0..3 {
        assert!(OLD_CLIENT.is_accepted(hub.gateway.address).await.must());
    }

    let report = hub.spokewire("tls set modern --dry-run").ok().await;
    for part in [
        "  - suite TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256\n",
        "Spokes: 1 of 2 can follow\n  antique cannot: ",
        "Callers: 3 of ",
        &format!("Services: 1 of 1 recent handshake would have failed\n  shop {namespace}/legacy:443: "),
    ] {
        assert_has(&report, part);
    }
    let refusal = hub.spokewire("tls set modern").fails().await;
    assert_has(&refusal, "cannot be met on antique, shop");
    assert_has(&refusal, "--force");
    assert_eq!(central_data(&hub).await, Value::Null);

    hub.spokewire("tls set modern --force").ok().await;
    enforces(&hub, &shop, &modern(), "central").await;
    assert_eq!(caller.get(&path).await.status, 502, "a pooled TLS 1.2 connection was used");
    assert_has(
        hub.spokewire("tls set modern --wait --timeout 2s").fails().await,
        "antique: it still enforces Intermediate",
    );

    // With the gateway down nothing can be tried, but the way back is open.
    hub.replica(0).kill();
    assert_has(hub.spokewire("tls set modern --groups X25519").fails().await, "cannot try the profile");
    hub.spokewire("tls set intermediate").ok().await;
    assert_eq!(central_data(&hub).await["minTLSVersion"], "VersionTLS12");
}

#[tokio::test]
async fn a_manifest_needs_no_hub_and_bad_input_makes_none() {
    world().await;
    let run = Run::spokewire("tls set --min-tls-version tls1.2 -n edge -o json --cipher-suites");
    assert_eq!(
        run.arg("ecdhe-rsa-chacha20-poly1305: AES128-SHA,").json().await,
        json!({
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": {"name": "ocm-tls-profile", "namespace": "edge"},
            "data": {"minTLSVersion": "VersionTLS12", "cipherSuites": "TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256"},
        })
    );
    assert_has(Run::spokewire("tls set modern -o yaml").ok().await, "namespace: spokewire-system");
    for (args, message) in [
        ("", "required"),
        ("custom", "needs --min-tls-version"),
        ("moderne", r#""moderne" is not Old"#),
        ("modern --min-tls-version 1.2", "is below"),
        ("--groups X2551", "did you mean X25519?"),
        ("--groups=", "it names nothing"),
        ("modern --selector=", "it names nothing"),
    ] {
        assert_has(Run::spokewire(&format!("tls set -o yaml {args}")).fails().await, message);
    }
}
