//! Settings are pushed whole, and only ever forwards unless the hub itself has gone back.

use anyhow::ensure;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::PostParams;
use serde_json::json;
use spokewire_api::{Spoke, fleet};
use spokewire_cli::rig::{self, Ports};
use spokewire_tests::*;

use super::{enforces, modern, set_central, witness::OLD_CLIENT};

async fn levels_are(spoke: &TestSpoke, expected: &[&str]) {
    eventually(&format!("the agent's log level has been {expected:?}"), async || {
        let log = spoke.agent.log();
        let lines = log.lines().map(serde_json::from_str).collect::<Result<Vec<serde_json::Value>, _>>()?;
        let levels: Vec<_> = lines.iter().filter_map(|line| line["log_level"].as_str()).collect();
        ensure!(levels == expected, "{levels:?}");
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn a_spokes_log_level_overrides_the_fleets_which_overrides_the_agents() {
    let hub = Hub::start().await;
    let spoke = hub.spoke().start().await;
    hub.configure(json!({"spokeDefaults": {"logLevel": "debug"}})).await;
    levels_are(&spoke, &["debug"]).await;
    hub.edit_spoke(&spoke.name, json!({"logLevel": "trace"})).await;
    levels_are(&spoke, &["debug", "trace"]).await;

    let admin = hub.admin_of(&[&spoke]).await;
    hub.caller(&admin).get(&spoke.path("/api/v1/secrets")).await.with_status(200).must();
    let log = spoke.agent.log();
    for credential in [&admin.token, &spoke.token.reveal(), "PRIVATE KEY", "Bearer "] {
        assert!(!log.contains(credential), "the log holds {credential}");
    }

    hub.configure(json!({"spokeDefaults": {"logLevel": null}})).await;
    hub.edit_spoke(&spoke.name, json!({"logLevel": null})).await;
    eventually("the agent is back at its own level", async || {
        let log = spoke.agent.log();
        ensure!(
            log.lines()
                .rfind(|line| line.contains("log_level"))
                .is_some_and(|line| line.contains(r#""info""#))
        );
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn a_replica_that_lags_cannot_roll_an_agent_back() {
    let hub = Hub::start().await;
    let spoke = hub.spoke().start().await;
    let link = Relay::to(&[hub.cluster.port.address]);
    let lagging = hub.install.proxy_server(&unique("lagging"), Ports::reserve().must()).await.must();
    let user =
        json!({"token": hub.cluster.account_token(&hub.namespace, "spokewire-proxy-server").await.must()});
    let (server, ca) = (format!("https://{}", link.address), hub.cluster.authority.pem());
    lagging.set_env(
        "KUBECONFIG",
        scratch_file("kubeconfig", &rig::kubeconfig("hub", &server, &ca, "default", &user).must()),
    );
    show_on_failure(&lagging);
    lagging.restart().await.must();

    link.black_hole();
    set_central(&hub, &modern()).await;
    enforces(&hub, &spoke, &modern(), "central").await;
    hub.tunnel.point_to(&[lagging.ports.tunnel.address]);
    spoke.agent.kill();
    hub.replica(0).kill();
    // An agent is ready only once it has been offered settings.
    spoke.agent.restart().await.must();
    assert!(OLD_CLIENT.is_accepted(lagging.ports.gateway.address).await.must(), "the replica does not lag");
    OLD_CLIENT.is_soon(false, spoke.agent.metrics.address).await;

    link.restore();
    link.cut();
    OLD_CLIENT.is_soon(false, lagging.ports.gateway.address).await;
    enforces(&hub, &spoke, &modern(), "central").await;
    let log = spoke.agent.log();
    let (_, since_modern) = log.split_once(&super::profile(&modern()).hash()).expect("Modern was logged");
    assert!(!since_modern.contains(&super::profile(&json!({})).hash()), "it went back for a while");
}

#[tokio::test]
async fn a_hub_restored_from_backup_is_obeyed() {
    let hub = Hub::start().await;
    let spoke = hub.spoke().start().await;
    let old = json!({"groups": "X25519,P-256"});
    set_central(&hub, &old).await;
    enforces(&hub, &spoke, &old, "central").await;
    let (config_maps, spokes) = (hub.api::<ConfigMap>(), hub.spokes());
    let mut saved_settings = config_maps.get(fleet::CONFIG_MAP).await.must();
    let saved_spoke = spokes.get(&spoke.name).await.must();

    // Both parts of the version move on.
    set_central(&hub, &modern()).await;
    hub.edit_spoke(&spoke.name, json!({"tlsProfile": {"groups": ["P-384"]}})).await;
    enforces(&hub, &spoke, &json!({"minTLSVersion": "1.3", "groups": "P-384"}), "central+spoke").await;

    let (manager, replica) = (hub.manager(0), hub.replica(0));
    manager.stop().await.must();
    replica.kill();
    super::write(hub.api(), &old).await;
    saved_settings.metadata.resource_version = None;
    config_maps.replace(fleet::CONFIG_MAP, &PostParams::default(), &saved_settings).await.must();
    let mut restored = Spoke::new(&spoke.name, saved_spoke.spec);
    restored.metadata.annotations = saved_spoke.metadata.annotations;
    spokes.delete(&spoke.name, &Default::default()).await.must();
    spokes.create(&PostParams::default(), &restored).await.must();
    tokio::try_join!(manager.restart(), replica.restart()).must();

    enforces(&hub, &spoke, &old, "central").await;
    assert!(OLD_CLIENT.is_accepted(spoke.agent.metrics.address).await.must());
}
