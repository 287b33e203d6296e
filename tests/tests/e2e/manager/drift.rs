//! Owned objects come back as they were, and go when they are no longer wanted.

use kube::api::DeleteParams;
use spokewire_api::{
    ProxyConfiguration,
    configuration::CERTIFICATES_READY,
    names::{CA_SECRET, TUNNEL_TLS_SECRET},
};

use super::*;

/// Applies each edit, and then deletes the object. Each time `path` must come back to what it was.
pub async fn assert_repaired(hub: &Hub, kind: Kind, name: &str, path: &str, edits: &[Value]) {
    let read = async || Ok(object(hub, kind, name).await?.pointer(path).context("no such field")?.clone());
    let original: Value = eventually(&format!("{name} exists"), read).await;
    let restored = async |what: String| {
        eventually(&format!("the {} {name} is restored after {what}", kind[2]), async || {
            let found = read().await?;
            ensure!(found == original, "{}", if kind == SECRET { Value::Null } else { found });
            Ok(())
        })
        .await;
    };
    for patch in edits {
        let (api, params) = (api(hub, kind), PatchParams::default());
        let patch =
            if ["", "apps"].contains(&kind[0]) { Patch::Strategic(patch) } else { Patch::Merge(patch) };
        let edited = json!(api.patch(name, &params, &patch).await.must());
        assert!(edited.pointer(path) != Some(&original), "{patch:?} changed nothing");
        restored(format!("{patch:?}")).await;
    }
    api(hub, kind).delete(name, &DeleteParams::default()).await.must();
    restored("deletion".into()).await;
}

async fn names(hub: &Hub, kind: Kind) -> Vec<String> {
    owned(hub, kind)
        .await
        .must()
        .iter()
        .map(|object| object["metadata"]["name"].as_str().unwrap().into())
        .collect()
}

#[tokio::test]
async fn every_edit_and_deletion_is_repaired() {
    let hub = managed(json!({"gateway": {"type": "Ingress", "address": "hub.example"}})).await;
    let generation = hub.configuration().await.metadata.generation;
    let pod = |spec| json!({"spec": {"template": {"spec": spec}}});
    let edits = [
        json!({"spec": {"replicas": 7}}),
        json!({"spec": {"paused": true}}),
        pod(json!({"hostNetwork": true})),
        pod(json!({"containers": [{"name": "added", "image": "added"}]})),
        pod(
            json!({"containers": [{"name": "proxy-server", "image": "other", "env": [{"name": "ADDED", "value": "1"}]}]}),
        ),
    ];
    assert_repaired(&hub, DEPLOYMENT, PROXY_SERVER, "/spec", &edits).await;
    let edits =
        [json!({"spec": {"ports": [{"name": "added", "port": 1}]}}), json!({"spec": {"type": "NodePort"}})];
    assert_repaired(&hub, SERVICE, "spokewire-tunnel", "/spec/ports", &edits).await;
    let edits = [json!({"metadata": {"labels": {"app.kubernetes.io/managed-by": null}}})];
    assert_repaired(&hub, SERVICE, "spokewire-gateway", "/metadata/labels", &edits).await;
    let edits = [json!({"spec": {"maxUnavailable": null, "minAvailable": 0}})];
    assert_repaired(&hub, BUDGET, PROXY_SERVER, "/spec", &edits).await;
    assert_repaired(
        &hub,
        POLICY,
        "spokewire-proxy-server-deny-all",
        "/spec",
        &[json!({"spec": {"ingress": [{}]}})],
    )
    .await;
    let ingress = &names(&hub, INGRESS).await[0];
    assert_repaired(
        &hub,
        INGRESS,
        ingress,
        "/spec",
        &[json!({"spec": {"rules": [{"host": "other.example"}]}})],
    )
    .await;
    let edits = [json!({"stringData": {"serving.key": "damaged"}}), json!({"stringData": {"added": "1"}})];
    assert_repaired(&hub, SECRET, CA_SECRET, "/data", &edits).await;
    assert_repaired(
        &hub,
        SECRET,
        TUNNEL_TLS_SECRET,
        "/data/ca.crt",
        &[json!({"stringData": {"ca.crt": "damaged"}})],
    )
    .await;
    assert_repaired(
        &hub,
        CONFIG_MAP,
        fleet::CONFIG_MAP,
        "/data",
        &[json!({"data": {"settings.json": "damaged"}})],
    )
    .await;

    edit(&hub, SECRET, TUNNEL_TLS_SECRET, json!({"stringData": {"tls.key": "damaged"}, "immutable": true}))
        .await;
    let before = settings(&hub).await.must();
    edit(&hub, CONFIG_MAP, fleet::CONFIG_MAP, json!({"data": {"settings.json": "{}"}})).await;
    eventually("the key and the settings are good again", async || {
        spokewire_runtime::tls::Credentials::from_secret(&hub.api::<Secret>().get(TUNNEL_TLS_SECRET).await?)?;
        let after = settings(&hub).await?;
        ensure!(after.revision > before.revision, "agents that took the edit must be told");
        ensure!(FleetSettings { revision: before.revision, ..after } == before);
        Ok(())
    })
    .await;
    assert_eq!(hub.configuration().await.metadata.generation, generation);
    event(&hub, "DriftRepaired", "the Deployment spokewire-proxy-server").await;
}

#[tokio::test]
async fn annotations_that_others_add_are_left_alone() {
    let hub = managed(json!({})).await;
    hub.cluster
        .kubectl(&format!("-n {} rollout restart deployment/{PROXY_SERVER}", hub.namespace))
        .ok()
        .await;
    edit(&hub, DEPLOYMENT, PROXY_SERVER, json!({"metadata": {"annotations": {"team": "a"}}})).await;
    configure(&hub, json!({"proxyServer": {"replicas": 3}})).await;
    let deployment = object(&hub, DEPLOYMENT, PROXY_SERVER).await.must();
    assert_eq!(deployment["spec"]["replicas"], 3);
    assert_eq!(deployment["metadata"]["annotations"]["team"], "a");
    assert!(
        deployment["spec"]["template"]["metadata"]["annotations"]["kubectl.kubernetes.io/restartedAt"]
            .is_string()
    );
}

#[tokio::test]
async fn what_is_no_longer_wanted_is_pruned_and_what_must_last_stays() {
    let values =
        json!({"konnectivity": {"enabled": true}, "gateway": {"type": "Ingress", "address": "hub.example"}});
    let hub = managed(values).await;
    let lasting = ["ca", "gateway-tls", "metrics-tls", "peer-tls", "tunnel-tls"]
        .map(|name| format!("spokewire-{name}"));
    assert_eq!(names(&hub, SECRET).await.len(), lasting.len() + 3);
    assert_eq!(names(&hub, POLICY).await, [PROXY_SERVER, "spokewire-proxy-server-deny-all"]);
    assert!(names(&hub, SERVICE).await.contains(&"proxy-entrypoint".into()));

    let off = json!({"enabled": false});
    configure(&hub, json!({"konnectivity": off, "networkPolicies": off, "gateway": {"type": "ClusterIP"}}))
        .await;
    assert_eq!(names(&hub, SECRET).await, lasting);
    assert_eq!(
        names(&hub, SERVICE).await,
        ["spokewire-gateway", "spokewire-proxy-server-metrics", "spokewire-tunnel"]
    );
    assert_eq!([names(&hub, POLICY).await, names(&hub, INGRESS).await].concat(), [""; 0]);

    let before = settings(&hub).await.must();
    hub.cluster.all::<ProxyConfiguration>().delete("default", &DeleteParams::default()).await.must();
    eventually("the operand is gone", async || {
        for kind in [DEPLOYMENT, BUDGET, SERVICE] {
            ensure!(owned(&hub, kind).await?.is_empty(), "{kind:?}");
        }
        Ok(())
    })
    .await;
    assert_eq!(settings(&hub).await.must(), before);
    assert_eq!(names(&hub, SECRET).await, lasting);
    for object in [owned(&hub, SECRET).await.must(), owned(&hub, CONFIG_MAP).await.must()].concat() {
        assert_eq!(object["metadata"]["ownerReferences"], Value::Null, "{}", object["metadata"]["name"]);
    }
    object(&hub, SERVICE, "spokewire-manager-metrics").await.must();
}

#[tokio::test]
async fn a_ca_lost_while_no_manager_ran_is_not_replaced_unasked() {
    let hub = managed(json!({})).await;
    let backup = object(&hub, SECRET, CA_SECRET).await.must()["data"].take();
    let served = secret_text(&hub, TUNNEL_TLS_SECRET, "tls.crt").await.must();
    hub.manager(0).stop().await.must();
    api(&hub, SECRET).delete(CA_SECRET, &DeleteParams::default()).await.must();
    hub.manager(0).restart().await.must();
    assert_has(reason_is(&hub, CERTIFICATES_READY, "CAUnavailable").await, "restore it from a backup");
    assert_eq!(event(&hub, "CAUnavailable", CA_SECRET).await, "Warning");
    assert_eq!(hub.install.register("edge", json!({})).await.must().hub.ca_pem, hub.gateway_ca);

    put(&hub, SECRET, CA_SECRET, json!({"data": backup})).await;
    reason_is(&hub, CERTIFICATES_READY, "Issued").await;
    assert_eq!(secret_text(&hub, TUNNEL_TLS_SECRET, "tls.crt").await.must(), served);
}
