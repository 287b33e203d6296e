//! The proxy-servers' Deployment, and what the manager reports of it.

use kube::api::DeleteParams;
use spokewire_api::{
    ProxyConfiguration,
    configuration::{READY, TLS_PROFILE_VALID},
    names::{GATEWAY_TLS_SECRET, TLS_PROFILE_HASH_ANNOTATION},
};

use super::*;

/// By trigger: create, image, config and tls.
async fn rollouts(hub: &Hub) -> Vec<u64> {
    let mut counts = Vec::new();
    for trigger in ["create", "image", "config", "tls"] {
        counts.push(metric(hub, "operand_rollouts_total", &format!("trigger=\"{trigger}\"")).await.must());
    }
    counts
}

async fn set_profile(hub: &Hub, data: Value, reason: &str) {
    put(hub, CONFIG_MAP, "ocm-tls-profile", json!({"data": data})).await;
    reason_is(hub, TLS_PROFILE_VALID, reason).await;
}

async fn applied_hash(hub: &Hub) -> Result<String> {
    let mut lines = series(hub, &hub.manager(0), "applied_config_info").await?;
    ensure!(lines.len() == 1, "{lines:?}");
    Ok(lines.remove(0))
}

#[tokio::test]
async fn each_rollout_counts_once_and_a_failed_apply_counts_an_error_instead() {
    let hub = managed(json!({})).await;
    assert_eq!(rollouts(&hub).await, [1, 0, 0, 0]);
    configure(&hub, json!({"proxyServer": {"image": "example/hub:2"}})).await;
    configure(&hub, json!({"proxyServer": {"replicas": 3}})).await;
    assert_eq!(rollouts(&hub).await, [1, 1, 0, 0]);

    let hash = applied_hash(&hub).await.must();
    hub.configure(json!({"proxyServer": {"podLabels": {"team": "not a label!"}}})).await;
    assert_has(reason_is(&hub, READY, "ApplyFailed").await, "not a label!");
    assert_eq!(event(&hub, "ApplyFailed", PROXY_SERVER).await, "Warning");
    assert!(metric(&hub, "reconcile_errors_total", "\"apply\"").await.must() > 0);
    assert!(metric(&hub, "workqueue_retries_total", "\"configuration\"").await.must() > 0);
    assert_eq!(rollouts(&hub).await, [1, 1, 0, 0]);
    assert_eq!(applied_hash(&hub).await.must(), hash);

    configure(&hub, json!({"proxyServer": {"podLabels": {"team": "a"}}})).await;
    set_profile(&hub, json!({"profileType": "Modern"}), "Accepted").await;
    assert_eq!(rollouts(&hub).await, [1, 1, 1, 1]);
    set_profile(&hub, json!({"minTLSVersion": "1.4"}), "InvalidProfile").await;
    set_profile(&hub, json!({"minTLSVersion": " tlsv1.3\r\n", "owner": "security"}), "Accepted").await;
    assert_eq!(rollouts(&hub).await, [1, 1, 1, 1]);
}

#[tokio::test]
async fn a_rotated_secret_changes_the_applied_hash_and_a_restart_does_not() {
    let hub = managed(json!({})).await;
    let first = applied_hash(&hub).await.must();
    hub.manager(0).restart().await.must();
    assert_eq!(eventually("it has applied", async || applied_hash(&hub).await).await, first);

    api(&hub, SECRET).delete(GATEWAY_TLS_SECRET, &DeleteParams::default()).await.must();
    eventually("the hash changes", async || {
        ensure!(applied_hash(&hub).await? != first);
        Ok(())
    })
    .await;
    assert_eq!(rollouts(&hub).await, [0; 4]);
}

#[tokio::test]
async fn the_profile_outlasts_the_loss_of_both_config_maps() {
    let hub = managed(json!({})).await;
    set_profile(&hub, json!({"profileType": "Modern"}), "Accepted").await;
    let modern = settings(&hub).await.must().tls_profile;
    hub.manager(0).stop().await.must();
    hub.cluster
        .kubectl(&format!("-n {} delete configmap ocm-tls-profile spokewire-fleet", hub.namespace))
        .ok()
        .await;
    hub.manager(0).restart().await.must();
    reason_is(&hub, TLS_PROFILE_VALID, "ConfigMapMissing").await;
    assert_eq!(settings(&hub).await.must().tls_profile, modern);
    assert_eq!(metric(&hub, "tls_profile_valid", "").await.must(), 0);
}

#[tokio::test]
async fn the_pods_are_restricted_and_ready_follows_the_deployment() {
    let hub =
        managed(json!({"proxyServer": {"drainTimeout": "10m", "resources": {"limits": {"cpu": 2}}}})).await;
    let deployment = object(&hub, DEPLOYMENT, PROXY_SERVER).await.must();
    let template = &deployment["spec"]["template"];
    assert!(template["spec"]["terminationGracePeriodSeconds"].as_u64() > Some(605));
    let hash = status_where(&hub, "there is a profile", |status| Some(status.tls.clone()?.hash)).await;
    assert_eq!(template["metadata"]["annotations"][TLS_PROFILE_HASH_ANNOTATION], hash);
    hub.cluster
        .kubectl(&format!("label namespace {} pod-security.kubernetes.io/enforce=restricted", hub.namespace))
        .ok()
        .await;
    put(&hub, ["", "v1", "Pod", "pods"], "admitted", json!({"spec": template["spec"]})).await;

    reason_is(&hub, READY, "Progressing").await;
    assert_eq!(metric(&hub, "operand_ready", "proxy-server").await.must(), 0);
    let stuck = json!({"type": "ReplicaFailure", "status": "True", "message": "exceeded quota"});
    set_status(&hub, DEPLOYMENT, PROXY_SERVER, json!({"observedGeneration": 1, "conditions": [stuck]})).await;
    assert_has(reason_is(&hub, READY, "RolloutStalled").await, "exceeded quota");
    let done = json!({"replicas": 2, "updatedReplicas": 2, "readyReplicas": 2, "availableReplicas": 2, "conditions": []});
    set_status(&hub, DEPLOYMENT, PROXY_SERVER, done).await;
    reason_is(&hub, READY, "Available").await;
    assert_eq!(metric(&hub, "operand_ready", "proxy-server").await.must(), 1);
}

#[tokio::test]
async fn metrics_are_served_before_there_is_a_configuration() {
    let hub = Hub::builder().managers(0).replicas(0).start().await;
    hub.cluster.all::<ProxyConfiguration>().delete("default", &DeleteParams::default()).await.must();
    let manager = hub.add_manager(&[]).await;
    assert_eq!(metric(&hub, "leader", "").await.must(), 1);
    let roots = secret_text(&hub, METRICS_TLS_SECRET, "ca.crt").await.must();
    let by_service = Caller::new(manager.metrics.address, &roots)
        .host(&format!("spokewire-manager-metrics.{}.svc", hub.namespace));
    assert_eq!(by_service.get("/metrics").await.status, 401);

    hub.cluster
        .apply(json!({"apiVersion": "spokewire.io/v1alpha1", "kind": "Spoke", "metadata": {"name": "early"}}))
        .await;
    let spoke = hub.install.spoke_is("early", "Registered", false).await.must();
    assert_eq!(spoke.condition("Registered").unwrap().reason, "NoTunnelAddress");
    hub.cluster.apply(json!({"apiVersion": "spokewire.io/v1alpha1", "kind": "ProxyConfiguration", "metadata": {"name": "default"}})).await;
    let token = hub.install.join_token("early").await.must();
    assert_eq!(token.hub.addresses, [format!("spokewire-tunnel.{}.svc:8091", hub.namespace)]);
}
