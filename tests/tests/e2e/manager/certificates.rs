//! Renewal, CA rollover and certificates from elsewhere, with no restart.

use std::{
    collections::BTreeSet,
    time::{Duration, Instant},
};

use spokewire_api::{
    configuration::CERTIFICATES_READY,
    names::{GATEWAY_TLS_SECRET, TUNNEL_TLS_SECRET},
    spoke::CONNECTED,
};

use super::*;

/// Waits until a new connection has been shown `count` different certificates.
async fn see_certificates(caller: &Caller, count: usize) {
    let mut seen = BTreeSet::new();
    within(Duration::from_secs(120), "the certificate is renewed", async || {
        let stream = caller.tls(&[]).await.must();
        seen.insert(stream.get_ref().1.peer_certificates().context("no certificate")?[0].to_vec());
        ensure!(seen.len() >= count, "{} of {count}", seen.len());
        Ok(())
    })
    .await;
}

async fn roll_over(hub: &Hub, generation: u32) {
    configure(hub, json!({"certificates": {"caGeneration": generation}})).await;
    assert_has(reason_is(hub, CERTIFICATES_READY, "Issued").await, format!("generation is {generation}"));
}

#[tokio::test]
async fn three_lifetimes_and_a_rollover_fail_no_request() {
    let hub = Hub::builder().values(json!({"certificates": {"lifetime": "16s"}})).replicas(2).start().await;
    let spoke = hub.spoke().start().await;
    let caller = hub.caller(&hub.admin_of(&[&spoke]).await);
    let load = Load::start(&caller, &spoke.path("/version")).await;

    let start = Instant::now();
    see_certificates(&caller, 3).await;
    roll_over(&hub, 2).await;
    event(&hub, "CARolledOver", "cross-signed").await;
    see_certificates(&caller, 3).await;
    while start.elapsed() < 3 * Duration::from_secs(16) {
        see_certificates(&caller, 2).await;
    }
    let roots = status_where(&hub, "the old root is dropped", |status| {
        status.gateway_ca.clone().filter(|roots| !roots.contains(&hub.gateway_ca))
    });
    Caller::new(hub.gateway.address, &roots.await).tls(&[]).await.must();

    // A new replica has no tunnel, so it serves only if its peers' certificates verify.
    let late = hub.add_replica(&[]).await;
    caller.via(late.ports.gateway.address).get(&spoke.path("/version")).await.with_status(200).must();
    load.assert_none_failed().await;
}

#[tokio::test]
async fn an_agent_a_token_and_a_kubeconfig_from_before_several_rollovers_still_work() {
    let hub = Hub::start().await;
    let (away, unjoined) = (hub.spoke().start().await, hub.spoke().install().await);
    let user = hub.admin_of(&[&away]).await;
    away.agent.kill();
    hub.install.spoke_is(&away.name, CONNECTED, false).await.must();
    for generation in 2..=4 {
        roll_over(&hub, generation).await;
    }
    let chain = secret_text(&hub, TUNNEL_TLS_SECRET, "tls.crt").await.must();
    assert_eq!(chain.matches("BEGIN CERTIFICATE").count(), 4);

    for spoke in [&away, &unjoined] {
        spoke.agent.restart().await.must();
        hub.connected(&spoke.name).await;
    }
    // Go and OpenSSL each build chains in their own way.
    assert_has(hub.kubectl(&user, &away.name, "get namespaces").ok().await, "kube-system");
    let verify =
        format!("s_client -verify_return_error -x509_strict -connect {} -CAfile", hub.gateway.address);
    let verified = Run::new("openssl", &verify).arg(scratch_file("ca.pem", &hub.gateway_ca)).ok().await;
    assert_has(verified, "Verify return code: 0 (ok)");
}

#[tokio::test]
async fn a_users_secret_is_served_and_a_bad_one_changes_nothing() {
    let hub =
        Hub::builder().values(json!({"certificates": {"gateway": {"secretName": "own"}}, "gateway": {"extraAddresses": ["hub.example"]}})).start().await;
    assert_has(
        reason_is(&hub, CERTIFICATES_READY, "SourceUnusable").await,
        "the built-in CA serves: it does not exist",
    );
    hub.anonymous().tls(&[]).await.must();

    let authority = Authority::new("corporate").must();
    let give = async |certificate: &str, key: &str| {
        let data = json!({"tls.crt": certificate, "tls.key": key, "ca.crt": authority.pem()});
        let bytes = |(key, text): (&String, &Value)| {
            (key.clone(), json!(k8s_openapi::ByteString(text.as_str().unwrap().into())))
        };
        let data: serde_json::Map<_, _> = data.as_object().unwrap().iter().map(bytes).collect();
        put(&hub, SECRET, "own", json!({"data": data})).await;
    };
    let (good, other) =
        (authority.server(&["*.example"]).must(), authority.server(&["other.example"]).must());
    give(&other.certificate, &other.key).await;
    assert_has(reason_is(&hub, CERTIFICATES_READY, "NameNotCovered").await, "and not for hub.example");
    give(&good.certificate, &good.key).await;
    reason_is(&hub, CERTIFICATES_READY, "Issued").await;
    assert_eq!(hub.published_ca().await, authority.pem());
    let caller = Caller::new(hub.gateway.address, &authority.pem());
    eventually("it is served", async || caller.tls(&[]).await).await;
    hub.configure(json!({"certificates": {"metrics": {"secretName": "own"}}})).await;
    for port in [&hub.replica(0).metrics.address, &hub.manager(0).metrics.address] {
        eventually("it is served for metrics", async || caller.via(*port).tls(&[]).await).await;
    }
    hub.configure(json!({"certificates": {"metrics": null}})).await;

    give(&other.certificate, &good.key).await;
    assert_has(
        reason_is(&hub, CERTIFICATES_READY, "SourceUnusable").await,
        "the private key does not belong",
    );
    assert_eq!(secret_text(&hub, GATEWAY_TLS_SECRET, "tls.crt").await.must(), good.certificate);

    hub.configure(json!({"certificates": {"gateway": null}})).await;
    eventually("the built-in CA serves again", async || hub.anonymous().tls(&[]).await).await;
}

#[tokio::test]
async fn a_connected_agent_follows_a_ca_that_is_made_afresh() {
    let hub = Hub::start().await;
    let spoke = hub.spoke().start().await;
    hub.manager(0).stop().await.must();
    hub.cluster
        .kubectl(&format!("-n {} delete secret spokewire-ca {TUNNEL_TLS_SECRET}", hub.namespace))
        .ok()
        .await;
    hub.manager(0).restart().await.must();
    status_where(&hub, "the agent has the new root", |status| {
        (status.gateway_ca.as_ref() != Some(&hub.gateway_ca) && status.spokes.converged == 1).then_some(())
    })
    .await;
    spoke.agent.restart().await.must();
}
