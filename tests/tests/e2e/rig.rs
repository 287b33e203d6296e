//! What the other tests take for granted.

use serde_json::json;
use spokewire_tests::*;

#[tokio::test]
async fn a_user_is_known_to_one_cluster_and_has_what_was_granted() {
    let (east, west) = tokio::join!(Cluster::east(), Cluster::west());
    let user = east.user("reader");
    let caller =
        |cluster: &Cluster| Caller::new(cluster.port.address, &cluster.authority.pem()).token(&user.token);

    caller(west).get("/api/v1/namespaces").await.refusal(401);
    caller(east).get("/api/v1/namespaces").await.refusal(403);
    east.allow(&user.name, json!([{"apiGroups": [""], "resources": ["namespaces"], "verbs": ["list"]}]))
        .await;
    for caller in caller(east).both_versions() {
        assert_eq!(caller.get("/api/v1/namespaces").await.json()["kind"], "NamespaceList");
    }
}

#[tokio::test]
async fn the_aggregated_roles_are_filled() {
    let east = Cluster::east().await;
    assert_has(east.kubectl("get clusterrole admin -o jsonpath={.rules}").ok().await, "pods/log");
}

#[tokio::test]
async fn load_notices_a_broken_link() {
    let east = Cluster::east().await;
    let relay = Relay::to(&[east.port.address]);
    let load = Load::start(&Caller::new(relay.address, &east.authority.pem()), "/version").await;
    assert_eq!(load.tally().failures, [""; 0]);

    relay.point_to(&[]);
    relay.cut();
    eventually("a request fails", async || anyhow::Context::context(load.tally().failures.pop(), "none"))
        .await;
    relay.point_to(&[east.port.address]);
    load.finish().await;
}

#[tokio::test]
async fn a_reused_cluster_holds_nothing_of_the_last_hub() {
    for _ in 0..2 {
        let hub = Hub::builder().managers(0).replicas(0).start().await;
        assert_eq!(hub.cluster.kubectl("get spokes -o name").ok().await, "");
        let metadata = json!({"name": "left"});
        hub.cluster.apply(json!({"apiVersion": "spokewire.io/v1alpha1", "kind": "Spoke", "metadata": metadata, "spec": {}})).await;
    }
}
