//! A spoke's effective profile.

use anyhow::ensure;
use serde_json::json;
use spokewire_api::spoke::{CONNECTED, SETTINGS_APPLIED};
use spokewire_tests::*;

use super::{complains, delete, enforces, modern, set_central, tls12_server, witness::OLD_CLIENT, write};

#[tokio::test]
async fn a_stricter_local_profile_wins_and_a_looser_one_does_not() {
    let hub = Hub::shared().await;
    let spoke = hub.spoke().start().await;
    let load = Load::start(&hub.caller(&hub.admin_of(&[&spoke]).await), &spoke.path("/version")).await;
    OLD_CLIENT.is_soon(true, spoke.agent.metrics.address).await;

    write(spoke.api(), &modern()).await;
    enforces(hub, &spoke, &modern(), "central+local").await;
    assert!(!OLD_CLIENT.is_accepted(spoke.agent.metrics.address).await.must());

    let narrow = json!({"cipherSuites": "TLS_AES_256_GCM_SHA384", "groups": "P-256"});
    write(spoke.api(), &narrow).await;
    let tunnel = enforces(hub, &spoke, &narrow, "central+local").await.negotiated.expect("a tunnel");
    assert_eq!(
        [tunnel.version, tunnel.cipher_suite, tunnel.group],
        ["TLSv1.3", "TLS_AES_256_GCM_SHA384", "secp256r1"]
    );

    write(spoke.api(), &json!({"minTlsVersion": "1.2"})).await;
    complains(hub, &spoke, SETTINGS_APPLIED, r#""minTlsVersion""#).await;
    assert!(!OLD_CLIENT.is_accepted(spoke.agent.metrics.address).await.must());

    delete(spoke.api()).await;
    enforces(hub, &spoke, &json!({}), "central").await;
    assert!(OLD_CLIENT.is_accepted(spoke.agent.metrics.address).await.must());

    // The local groups show that the looser version beside them has been read too.
    hub.edit_spoke(&spoke.name, json!({"tlsProfile": modern()})).await;
    write(spoke.api(), &json!({"profileType": "Old", "groups": "X25519"})).await;
    enforces(hub, &spoke, &json!({"minTLSVersion": "1.3", "groups": "X25519"}), "central+spoke+local").await;
    assert!(!OLD_CLIENT.is_accepted(spoke.agent.metrics.address).await.must());
    load.assert_none_failed().await;
}

#[tokio::test]
async fn a_conflict_is_reported_and_mended_from_the_hub() {
    let hub = Hub::start().await;
    let spoke = hub.spoke().start().await;
    let caller = hub.caller(&hub.admin_of(&[&spoke]).await);
    let local = json!({"groups": "P-384"});
    write(spoke.api(), &local).await;
    enforces(&hub, &spoke, &local, "central+local").await;

    set_central(&hub, &json!({"groups": "X25519MLKEM768"})).await;
    let conflict = complains(&hub, &spoke, SETTINGS_APPLIED, "share no key-exchange group").await;
    assert!(
        conflict.message.contains("secp384r1") && conflict.message.contains("X25519MLKEM768"),
        "{conflict:?}"
    );
    // An agent that starts in the conflict can reach the hub only by its last resort.
    spoke.agent.restart().await.must();
    assert_eq!(
        complains(&hub, &spoke, CONNECTED, "only settings and status").await.reason,
        "TLSProfileConflict"
    );
    assert_has(caller.get(&spoke.path("/version")).await.refusal(503), &spoke.name);
    assert_has(hub.spokewire("tls show").ok().await, "share no key-exchange group");

    hub.spokewire("tls set intermediate --groups X25519MLKEM768,P-384 --wait").ok().await;
    enforces(&hub, &spoke, &local, "central+local").await;
    eventually("requests are served again", async || {
        caller.try_get(&spoke.path("/version")).await?.with_status(200)
    })
    .await;
}

#[tokio::test]
async fn a_spoke_whose_api_server_cannot_meet_the_profile_keeps_its_last_good_one() {
    let (hub, api_server) = (Hub::shared().await, tls12_server(&[]));
    let spoke = hub.spoke().api_server(&api_server).start().await;
    let load = Load::start(&hub.caller(&hub.admin_of(&[&spoke]).await), &spoke.path("/version")).await;

    hub.edit_spoke(&spoke.name, json!({"tlsProfile": modern()})).await;
    enforces(hub, &spoke, &json!({}), "last-good").await;
    complains(hub, &spoke, SETTINGS_APPLIED, "API server").await;

    let possible = json!({"groups": "X25519"});
    hub.edit_spoke(&spoke.name, json!({"tlsProfile": {"profileType": null, "groups": ["X25519"]}})).await;
    enforces(hub, &spoke, &possible, "central+spoke").await;
    load.assert_none_failed().await;
}

#[tokio::test]
async fn a_spoke_that_was_offline_through_several_changes_converges() {
    let hub = Hub::start().await;
    let (away, _present) = tokio::join!(hub.spoke().start(), hub.spoke().start());
    let counts_are = async |connected, converged| {
        eventually(&format!("{connected} spokes are connected and {converged} converged"), async || {
            let counts = hub.configuration().await.status.unwrap_or_default().spokes;
            ensure!(
                (counts.total, counts.connected, counts.converged) == (2, connected, converged),
                "{counts:?}"
            );
            Ok(())
        })
        .await;
    };
    set_central(&hub, &json!({"cipherSuites": "TLS_AES_128_GCM_SHA256"})).await;
    enforces(&hub, &away, &json!({"cipherSuites": "TLS_AES_128_GCM_SHA256"}), "central").await;
    counts_are(2, 2).await;

    away.agent.kill();
    // The last shares nothing with the profile that the agent has stored.
    let last = json!({"cipherSuites": "TLS_CHACHA20_POLY1305_SHA256", "groups": "P-256"});
    for data in [&modern(), &json!({"groups": "X25519"}), &last] {
        set_central(&hub, data).await;
    }
    counts_are(1, 1).await;

    away.agent.restart().await.must();
    enforces(&hub, &away, &last, "central").await;
    counts_are(2, 2).await;
    hub.edit_spoke(&away.name, json!({"tlsProfile": {"groups": ["X25519"]}})).await;
    complains(&hub, &away, SETTINGS_APPLIED, "conflicts with the central profile").await;
    counts_are(2, 1).await;
}
