//! What the manager makes of the ConfigMap.

use anyhow::{Context, ensure};
use k8s_openapi::api::{apps::v1::Deployment, events::v1::Event};
use serde_json::{Value, json};
use spokewire_api::{configuration::TLS_PROFILE_VALID, names::TLS_PROFILE_HASH_ANNOTATION};
use spokewire_tests::*;

use super::{
    delete, enforces, modern, profile, set_central,
    witness::{Client, OLD_CLIENT, ports},
    write,
};

/// Waits until the pod template carries the profile's hash, and returns how often the spec has changed.
async fn generation_with(hub: &Hub, data: &Value) -> i64 {
    eventually("the pod template has the profile's hash", async || {
        let deployment = hub.api::<Deployment>().get("spokewire-proxy-server").await?;
        let annotations =
            deployment.spec.and_then(|spec| spec.template.metadata?.annotations).unwrap_or_default();
        ensure!(
            annotations.get(TLS_PROFILE_HASH_ANNOTATION) == Some(&profile(data).hash()),
            "{annotations:?}"
        );
        deployment.metadata.generation.context("no generation")
    })
    .await
}

async fn reports_left_out(hub: &Hub, name: &str) {
    eventually(&format!("{name} is reported as left out"), async || {
        let accepted =
            hub.configuration().await.status.and_then(|status| status.tls).context("no profile")?;
        ensure!(accepted.left_out.iter().any(|entry| entry.contains(name)), "{accepted:?}");
        Ok(())
    })
    .await;
}

async fn validity_is(hub: &Hub, valid: &str, text: &str) {
    eventually(&format!("{TLS_PROFILE_VALID} is {valid}"), async || {
        let conditions = hub.configuration().await.status.unwrap_or_default().conditions;
        let condition =
            conditions.iter().find(|condition| condition.type_ == TLS_PROFILE_VALID).context("absent")?;
        ensure!(condition.status == valid && condition.message.contains(text), "{condition:?}");
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn only_a_change_of_meaning_rolls_the_proxy_servers() {
    let hub = Hub::builder().replicas(0).start().await;
    let first = generation_with(&hub, &json!({})).await;
    let data = json!({"cipherSuites": "TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256,TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256"});
    set_central(&hub, &data).await;
    assert_eq!(generation_with(&hub, &data).await, first + 1);

    // Each respelling also asks for something that is left out, which shows that the manager has read it.
    let respelt = |extra: &str| {
        let list =
            format!(" tls_ecdhe_rsa_with_chacha20_poly1305:ECDHE-RSA-AES128-GCM-SHA256\r\n{extra},\r\n");
        json!({"cipherSuites": list, "minTLSVersion": "1.2", "groups": "", "owner": extra})
    };
    write(hub.api(), &respelt("AES128-SHA")).await;
    reports_left_out(&hub, "TLS_RSA_WITH_AES_128_CBC_SHA").await;
    hub.manager(0).stop().await.must();
    write(hub.api(), &respelt("DES-CBC3-SHA")).await;
    hub.manager(0).restart().await.must();
    reports_left_out(&hub, "TLS_RSA_WITH_3DES_EDE_CBC_SHA").await;
    assert_eq!(generation_with(&hub, &data).await, first + 1);

    set_central(&hub, &modern()).await;
    assert_eq!(generation_with(&hub, &modern()).await, first + 2);
}

#[tokio::test]
async fn the_last_good_profile_outlives_a_typo_a_deletion_and_a_restart_of_everything() {
    let values = json!({"konnectivity": {"enabled": true}, "tlsProfile": modern()});
    let hub = Hub::builder().values(values).start().await;
    let spoke = hub.spoke().start().await;
    enforces(&hub, &spoke, &modern(), "central").await;
    let generation = generation_with(&hub, &modern()).await;
    let restart_and_look = async || {
        let (manager, replica) = (hub.manager(0), hub.replica(0));
        manager.stop().await.must();
        replica.kill();
        spoke.agent.kill();
        // The agent first, so that it has only what it stored.
        spoke.agent.start().must();
        Client::PostQuantum.is_soon(true, spoke.agent.metrics.address).await;
        assert!(!OLD_CLIENT.is_accepted(spoke.agent.metrics.address).await.must());
        tokio::try_join!(manager.restart(), replica.restart(), spoke.agent.ready()).must();
        for port in ports(&hub, &spoke) {
            Client::PostQuantum.is_soon(true, port.address).await;
            assert!(!OLD_CLIENT.is_accepted(port.address).await.must(), "{port:?}");
        }
    };

    write(hub.api(), &json!({"minTLSVersion": "1.2", "cipherSuites": "ECDHE-RSA-AES128-GCM-SHA265"})).await;
    validity_is(&hub, "False", r#""ECDHE-RSA-AES128-GCM-SHA265""#).await;
    eventually("an Event quotes the typo", async || {
        let events = hub.cluster.all::<Event>().list(&Default::default()).await?;
        ensure!(events.iter().any(|event| event.note.as_ref().is_some_and(|note| note.contains("SHA265"))));
        Ok(())
    })
    .await;
    assert_has(hub.spokewire("tls show").ok().await, "SHA265");
    restart_and_look().await;

    delete(hub.api()).await;
    restart_and_look().await;
    eventually("the deletion is reported", async || {
        let shown = hub.spokewire("tls show -o json").json().await;
        ensure!(
            shown["central"]["problem"].as_str().is_some_and(|problem| !problem.contains("SHA265")),
            "{shown}"
        );
        Ok(())
    })
    .await;
    assert_eq!(generation_with(&hub, &modern()).await, generation);

    set_central(&hub, &json!({})).await;
    validity_is(&hub, "True", "").await;
    OLD_CLIENT.is_soon(true, hub.gateway.address).await;
}
