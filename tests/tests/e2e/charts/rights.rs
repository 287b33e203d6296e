//! Every other test shows that the charts' roles are enough. These show where they end.

use serde_json::json;
use spokewire_cli::chart::AGENT;
use spokewire_tests::*;

/// Each case is an answer, and the arguments of `kubectl auth can-i`.
async fn assert_rights(cluster: &Cluster, namespace: &str, account: &str, cases: &[(&str, &str)]) {
    let kubectl =
        format!("auth can-i --namespace {namespace} --as system:serviceaccount:{namespace}:{account}");
    for (answer, question) in cases {
        let output = cluster.kubectl(&format!("{kubectl} {question}")).output().await;
        assert_eq!(output.stdout.trim(), *answer, "can {account} {question}? {}", output.stderr);
    }
}

#[tokio::test]
async fn a_proxy_server_can_read_neither_the_ca_nor_a_join_token() {
    let hub = Hub::shared().await;
    let cases = [
        ("yes", "get secret/spokewire-tunnel-tls"),
        ("no", "get secret/spokewire-ca"),
        ("no", "get secret/spoke-edge-1-join"),
        ("no", "list secrets"),
        ("no", "patch configmap/spokewire-fleet"),
        ("no", "create spokes"),
    ];
    assert_rights(&hub.cluster, &hub.namespace, "spokewire-proxy-server", &cases).await;
}

#[tokio::test]
async fn the_manager_can_write_only_what_it_owns() {
    let hub = Hub::shared().await;
    let cases = [
        ("yes", "patch deployment/spokewire-proxy-server"),
        ("no", "create deployments"),
        ("no", "patch configmap/ocm-tls-profile"),
        ("no", "get secrets --namespace kube-system"),
        ("no", "patch customresourcedefinitions"),
        ("no", "create rolebindings"),
    ];
    assert_rights(&hub.cluster, &hub.namespace, "spokewire-manager", &cases).await;
}

#[tokio::test]
async fn the_agent_itself_can_touch_only_its_own_objects() {
    let cluster = Cluster::east().await;
    let namespace = unique("rights");
    cluster.install(&AGENT, &namespace, &json!({"allowedServices": ["shop/web"]})).await.must();
    let cases = [
        ("yes", "update secret/spokewire-agent-identity"),
        ("yes", "get service/web --namespace shop"),
        ("no", "get service/database --namespace shop"),
        ("no", "update secret/spokewire-agent-join"),
        ("no", "list secrets"),
        ("no", "update configmap/ocm-tls-profile"),
    ];
    assert_rights(cluster, &namespace, "spokewire-agent", &cases).await;
}
