//! Readers that stop hold up nobody else.

use futures::{StreamExt, stream};
use http::Request;
use http_body_util::{BodyExt, Full};
use serde_json::json;
use spokewire_tests::*;

const READERS: usize = 200;
/// The rest share one HTTP/2 connection.
const HTTP1_READERS: usize = 20;
const CONFIG_MAPS: usize = 16;

#[tokio::test]
async fn requests_go_through_while_200_readers_have_stopped_in_mid_download() {
    let hub = Hub::start().await;
    let spoke = hub.spoke().on(Cluster::west().await).start().await;
    let (user, namespace) = (hub.admin_of(&[&spoke]).await, spoke.cluster.namespace("large").await);
    let large = |index| {
        let metadata = json!({"name": format!("large-{index}"), "namespace": namespace});
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"text": "x".repeat(1_000_000)}})
    };
    spoke.cluster.apply((0..CONFIG_MAPS).map(large).collect()).await;
    let caller = hub.caller(&user).via(hub.replica(0).ports.gateway.address);
    exempt_from_queuing(&spoke, &user, &caller).await;

    let list = spoke.path(&format!("/api/v1/namespaces/{namespace}/configmaps?resourceVersion=0"));
    let request = || Request::get(&list).body(Full::default()).must();
    let mut shared = caller.connect().await.must();
    let mut stopped = Vec::new();
    for reader in 0..READERS {
        let mut own = None;
        if reader < HTTP1_READERS {
            own = Some(caller.http1().connect().await.must());
        }
        let mut response = own.as_mut().unwrap_or(&mut shared).open(request()).await.must();
        assert_eq!(response.status(), 200);
        let first = response.frame().await.unwrap().must().into_data().unwrap();
        stopped.push((first, response, own));
    }

    let others =
        stream::iter(0..50).map(|_| async { caller.get(&spoke.path("/api/v1/namespaces")).await.status });
    assert_eq!(others.buffered(10).collect::<Vec<_>>().await, [200; 50]);
    let whole = shared.get(&list).await.must();
    assert_eq!(whole.json()["items"].as_array().unwrap().len(), CONFIG_MAPS);

    let (first, rest, _) = stopped.pop().unwrap();
    let resumed = [first, Reply::read(rest).await.must().body].concat();
    assert_eq!(serde_json::from_slice::<serde_json::Value>(&resumed).must()["items"], whole.json()["items"]);
}

/// The API server itself would queue a user who holds so many lists open.
async fn exempt_from_queuing(spoke: &TestSpoke, user: &User, caller: &Caller) {
    let (name, all) = (unique("unqueued"), ["*"]);
    let rule = json!({
        "subjects": [{"kind": "User", "user": {"name": format!("cluster:hub:{}", user.name)}}],
        "resourceRules": [{"verbs": all, "apiGroups": all, "resources": all, "namespaces": all, "clusterScope": true}],
    });
    let spec =
        json!({"matchingPrecedence": 2, "priorityLevelConfiguration": {"name": "exempt"}, "rules": [rule]});
    let kind = ("flowcontrol.apiserver.k8s.io/v1", "FlowSchema");
    spoke
        .cluster
        .apply(json!({"apiVersion": kind.0, "kind": kind.1, "metadata": {"name": name}, "spec": spec}))
        .await;
    eventually("the FlowSchema is in force", async || {
        let reply = caller.try_get(&spoke.path(&format!("/apis/{}/flowschemas/{name}", kind.0))).await?;
        anyhow::ensure!(
            reply.json()["metadata"]["uid"] == reply.headers["x-kubernetes-pf-flowschema-uid"].to_str()?
        );
        Ok(())
    })
    .await;
}
