//! One manager writes at a time, and in a steady state it writes only its Lease.

use std::{
    collections::BTreeSet,
    time::{Duration, Instant},
};

use k8s_openapi::api::coordination::v1::Lease;
use spokewire_api::{names::MANAGER_LEASE, spoke::SETTINGS_APPLIED};
use spokewire_cli::rig;

use super::*;

const LEASE: Kind = ["coordination.k8s.io", "v1", "Lease", "leases"];

async fn holder(hub: &Hub) -> Option<String> {
    hub.api::<Lease>().get(MANAGER_LEASE).await.must().spec?.holder_identity
}

/// The API server's own count of each kind of write.
async fn writes(hub: &Hub) -> BTreeSet<String> {
    let metrics = hub.cluster.kubectl("get --raw /metrics").ok().await;
    let is_write = |line: &&str| {
        let verbs = ["POST", "PUT", "PATCH", "APPLY", "DELETE"].map(|verb| format!("verb=\"{verb}\""));
        line.starts_with("apiserver_request_total{") && verbs.iter().any(|verb| line.contains(verb))
    };
    metrics.lines().filter(is_write).map(Into::into).collect()
}

#[tokio::test]
async fn a_stopping_leader_hands_over_and_one_cut_off_steps_down_first() {
    let hub = managed(json!({})).await;
    let (first, relay) = (hub.manager(0), Relay::to(&[hub.cluster.port.address]));
    let user = json!({"token": hub.cluster.account_token(&hub.namespace, "spokewire-manager").await.must()});
    let server = format!("https://{}", relay.address);
    let kubeconfig = rig::kubeconfig("relayed", &server, &hub.cluster.authority.pem(), &hub.namespace, &user);
    let second = hub.install.manager(&unique("relayed")).await.must();
    second.set_env("KUBECONFIG", scratch_file("kubeconfig", &kubeconfig.must()));
    show_on_failure(&second);
    second.restart().await.must();
    assert_eq!(holder(&hub).await.as_ref(), Some(&first.name));
    assert!(series(&hub, &second, "leader").await.must()[0].ends_with(" 0"));

    assert!(first.stop().await.must().success());
    assert_ne!(holder(&hub).await.as_ref(), Some(&first.name), "it must not leave the Lease to run out");
    hub.install.register("after-handover", json!({})).await.must();
    assert_eq!(holder(&hub).await.as_ref(), Some(&second.name));
    assert!(series(&hub, &second, "leader").await.must()[0].ends_with(" 1"));

    first.restart().await.must();
    relay.black_hole();
    eventually("the standby takes over", async || {
        ensure!(holder(&hub).await.as_ref() == Some(&first.name));
        Ok(())
    })
    .await;
    assert_has(second.log(), "no longer leading");
    assert_eq!(second.probe("/healthz").await.must().0, 200);
    hub.install.register("after-takeover", json!({})).await.must();
}

#[tokio::test]
async fn a_restart_changes_nothing_and_a_quiet_minute_writes_only_leases() {
    let hub = Hub::builder().values(json!({"konnectivity": {"enabled": true}})).start().await;
    let spoke = hub.spoke().start().await;
    hub.install.register("absent", json!({})).await.must();
    hub.install.spoke_is("absent", "Registered", false).await.must();
    hub.install.spoke_is(&spoke.name, SETTINGS_APPLIED, true).await.must();
    status_where(&hub, "it is counted", |status| {
        (status.spokes.converged == 1 && status.spokes.total == 2).then_some(())
    })
    .await;
    let versions = async || {
        let mut objects = vec![json!(hub.spokes().get(&spoke.name).await.must())];
        for kind in [SECRET, CONFIG_MAP, SERVICE, DEPLOYMENT, BUDGET, POLICY] {
            objects.extend(owned(&hub, kind).await.must());
        }
        // The CA's Secret changes its field manager once, since it is created and then applied.
        let version = |object: &Value| match object["metadata"]["name"].as_str() {
            Some(spokewire_api::names::CA_SECRET) => format!("the CA is {}", object["data"]["serving.crt"]),
            _ => format!("{} {}", object["metadata"]["name"], object["metadata"]["resourceVersion"]),
        };
        objects.iter().map(version).collect::<Vec<_>>()
    };
    let settled = versions().await;

    put(&hub, LEASE, "proxy-server-killed", json!({})).await;
    edit(
        &hub,
        LEASE,
        "proxy-server-killed",
        json!({"metadata": {"labels": {"spokewire.io/replica": "true"}}}),
    )
    .await;
    hub.manager(0).restart().await.must();
    eventually("the new manager has settled", async || {
        ensure!(metric(&hub, "fleet_spokes", "\"converged\"").await? == 1);
        ensure!(hub.configuration().await.status.is_some_and(|status| status.spokes.converged == 1));
        ensure!(metric(&hub, "reconcile_duration_seconds_count", "").await? >= 2);
        Ok(())
    })
    .await;

    let (before, start) = (writes(&hub).await, Instant::now());
    within(Duration::from_secs(150), "a minute passes, and the dead replica's Lease goes", async || {
        ensure!(start.elapsed() > Duration::from_secs(60));
        ensure!(api(&hub, LEASE).get_opt("proxy-server-killed").await?.is_none());
        Ok(())
    })
    .await;
    let after = writes(&hub).await;
    let (leases, others): (Vec<_>, Vec<_>) =
        after.difference(&before).partition(|line| line.contains("resource=\"leases\""));
    assert!(!leases.is_empty());
    assert_eq!(others, [""; 0]);
    assert_eq!(versions().await, settled);
    object(&hub, LEASE, &format!("proxy-server-{}", hub.replica(0).name)).await.must();
}
