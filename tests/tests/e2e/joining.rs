//! Join tokens, and the keys that they are traded for.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use http::Request;
use http_body_util::BodyExt;
use k8s_openapi::api::core::v1::Secret;
use kube::api::DeleteParams;
use serde_json::{Value, json};
use spokewire_api::{enrollment::Enrollment, names, spoke::REGISTERED};
use spokewire_proto::{
    JoinToken, handshake,
    v1::{Admission, Hello, admission::Verdict},
};
use spokewire_tests::*;

async fn recorded_keys(hub: &Hub, name: &str) -> Vec<String> {
    Enrollment::of(&hub.spokes().get(name).await.must()).map(|record| record.keys).unwrap_or_default()
}

/// Starts an agent that holds `token` and has never joined. Its own Spoke stays unused.
async fn agent_with(hub: &Hub, token: &JoinToken) -> TestSpoke {
    let spoke = hub.spoke().values(json!({"joinToken": token.reveal()})).install().await;
    spoke.agent.start().must();
    spoke
}

/// The key that the agent keeps, in a certificate of the test's making.
async fn key_of(spoke: &TestSpoke) -> Credential {
    let secret = spoke.api::<Secret>().get("spokewire-agent-identity").await.must();
    let identity: Value = serde_json::from_slice(&secret.data.unwrap()["identity.json"].0).must();
    let key = identity["membership"]["keys"][0]["pem"].as_str().unwrap().to_owned();
    let certificate = rcgen::CertificateParams::default().self_signed(&rcgen::KeyPair::from_pem(&key).must());
    Credential { certificate: certificate.must().pem(), key }
}

/// What the tunnel port says to this key under this name.
async fn ask_for_tunnel(hub: &Hub, token: &JoinToken, key: &Credential, name: &str) -> Result<Verdict> {
    let caller = Caller::new(hub.tunnel.address, &token.hub.ca_pem).host("127.0.0.1").certificate(key);
    let mut stream = caller.tls(&[str::from_utf8(handshake::TUNNEL_ALPN)?]).await?;
    handshake::send(&mut stream, &Hello { spoke: name.to_owned(), ..Hello::default() }).await?;
    Ok(handshake::receive::<Admission>(&mut stream).await?.verdict())
}

#[tokio::test]
async fn a_token_works_once_and_a_new_one_replaces_the_agent() {
    let hub = Hub::shared().await;
    let first = hub.spoke().start().await;
    let first_keys = recorded_keys(hub, &first.name).await;

    let second = agent_with(hub, &first.token).await;
    logged(&second.agent, "has already been used").await;
    assert_eq!(recorded_keys(hub, &first.name).await, first_keys);

    hub.edit_spoke(&first.name, json!({"join": {"generation": 2}})).await;
    logged(&first.agent, "the hub does not know this key").await;
    let lowered = kube::api::Patch::Merge(json!({"spec": {"join": {"generation": 1}}}));
    assert_has(
        hub.spokes().patch(&first.name, &Default::default(), &lowered).await.unwrap_err().to_string(),
        "can only be raised",
    );
    second.give_token(&hub.install.join_token(&first.name).await.must().reveal()).await;
    second.agent.ready().await.must();
    hub.connected(&first.name).await;
    assert_ne!(recorded_keys(hub, &first.name).await, first_keys);
    assert_eq!(first.agent.probe("/readyz").await.must().0, 503);
}

#[tokio::test]
async fn a_token_expires_and_registering_again_renews_it() {
    let hub = Hub::shared().await;
    let spoke = hub.spoke().spec(json!({"join": {"tokenLifetime": "5s"}})).install().await;
    eventually("the token expires", async || {
        let registered = hub.spokes().get(&spoke.name).await?.condition(REGISTERED).cloned();
        ensure!(registered.as_ref().is_some_and(|it| it.reason == "TokenExpired"), "{registered:?}");
        Ok(())
    })
    .await;
    spoke.agent.start().must();
    logged(&spoke.agent, "has expired").await;
    assert_eq!(recorded_keys(hub, &spoke.name).await, [""; 0]);

    let renewed = hub.spokewire(&format!("register {} --token-lifetime 1h -o json", spoke.name)).json().await;
    spoke.give_token(renewed[0]["token"].as_str().unwrap()).await;
    hub.connected(&spoke.name).await;
}

#[tokio::test]
async fn a_join_whose_reply_was_lost_is_repeated_even_after_a_crash() {
    let hub = Hub::shared().await;
    let name = unique("lossy");
    let mut token = hub.install.register(&name, json!({})).await.must();
    let relay = Relay::to(&[hub.tunnel.address]);
    relay.lose_replies();
    token.hub.addresses = vec![relay.address.to_string()];
    let spoke = agent_with(hub, &token).await;

    hub.install.spoke_is(&name, REGISTERED, true).await.must();
    let keys = recorded_keys(hub, &name).await;
    spoke.agent.kill();
    assert!(!spoke.agent.log().contains("joined the hub"), "the reply got through");

    relay.restore();
    spoke.agent.restart().await.must();
    hub.connected(&name).await;
    assert_eq!(recorded_keys(hub, &name).await, keys);
}

#[tokio::test]
async fn a_wrong_token_ca_or_address_gives_one_clear_message() {
    let hub = Hub::shared().await;
    let spoke = hub.spoke().install().await;
    let closed = Port::reserve().must();
    let changed = |change: &dyn Fn(&mut JoinToken)| {
        let mut token = spoke.token.clone();
        change(&mut token);
        token.reveal()
    };
    spoke.give_token("not-a-token").await;
    spoke.agent.start().must();
    logged(&spoke.agent, "this is not a join token").await;
    for (token, message) in [
        (spoke.token.reveal()[..60].to_owned(), "damaged or cut short"),
        (changed(&|token| token.secret = "wrong".into()), "is not valid"),
        (
            changed(&|token| token.hub.ca_pem = Authority::new("other").must().pem()),
            "not signed by the hub's CA",
        ),
        (
            changed(&|token| token.hub.addresses = vec![closed.to_string()]),
            &format!("could not reach the hub at {closed}"),
        ),
    ] {
        spoke.give_token(&token).await;
        logged(&spoke.agent, message).await;
    }

    // The gateway's port is the likeliest wrong address. However often the agent tries, it says so once.
    let relay = Relay::to(&[hub.gateway.address]);
    spoke.give_token(&changed(&|token| token.hub.addresses = vec![relay.address.to_string()])).await;
    let before = logged(&spoke.agent, "tunnel port").await;
    let tried = relay.accepted();
    eventually("the agent tries again", async || {
        (relay.accepted() > tried + 1).then_some(()).context("not yet")
    })
    .await;
    assert_eq!(spoke.agent.log().matches("tunnel port").count(), before.matches("tunnel port").count());

    spoke.give_token(&spoke.token.reveal()).await;
    hub.connected(&spoke.name).await;
    assert!(!spoke.agent.log().contains(&spoke.token.secret));
}

#[tokio::test]
async fn the_agent_restarts_without_its_token() {
    let hub = Hub::shared().await;
    let spoke = hub.spoke().start().await;
    let (caller, keys) = (hub.caller(&hub.admin_of(&[&spoke]).await), recorded_keys(hub, &spoke.name).await);
    spoke.agent.stop().await.must();
    spoke.api::<Secret>().delete("spokewire-agent-join", &DeleteParams::default()).await.must();

    spoke.agent.restart().await.must();
    eventually("it serves again", async || caller.try_get(&spoke.path("/api")).await?.with_status(200)).await;
    assert_eq!(recorded_keys(hub, &spoke.name).await, keys);
}

#[tokio::test]
async fn a_key_or_token_serves_only_its_own_spoke() {
    let hub = fleet().await.hub;
    let spoke = hub.spoke().start().await;
    let key = key_of(&spoke).await;
    assert_eq!(ask_for_tunnel(hub, &spoke.token, &key, "east").await.must(), Verdict::UnknownKey);
    assert_eq!(ask_for_tunnel(hub, &spoke.token, &key, &spoke.name).await.must(), Verdict::Admitted);

    let (mine, theirs) = (unique("mine"), unique("theirs"));
    hub.install.register(&theirs, json!({})).await.must();
    let token = hub.install.register(&mine, json!({})).await.must();
    let other = agent_with(hub, &JoinToken { spoke: theirs.clone(), ..token }).await;
    logged(&other.agent, "is not valid").await;
    assert_eq!(recorded_keys(hub, &theirs).await, [""; 0]);
}

#[tokio::test]
async fn no_credential_works_on_a_port_that_is_not_its_own() {
    let hub = Hub::builder().values(json!({"konnectivity": {"enabled": true}})).start().await;
    let (spoke, replica) = (hub.spoke().start().await, hub.replica(0));
    let field = async |secret: &str, key: &str| {
        let data = hub.api::<Secret>().get(secret).await.must().data.unwrap();
        String::from_utf8(data[key].0.clone()).must()
    };
    let pair = async |secret| Credential {
        certificate: field(secret, "tls.crt").await,
        key: field(secret, "tls.key").await,
    };

    let peer = Caller::new(replica.ports.peer.address, &field(names::PEER_TLS_SECRET, "ca.crt").await);
    let konnectivity =
        Caller::new(replica.ports.konnectivity.address, &field("proxy-server-ca", "ca.crt").await);
    let konnectivity = konnectivity.host(&format!("proxy-entrypoint.{}.svc", hub.namespace));
    let ports_that_admit = async |credential: &Credential| {
        let gateway = hub.anonymous().certificate(credential).try_get(&spoke.path("/version")).await;
        let tunnel = ask_for_tunnel(&hub, &spoke.token, credential, &spoke.name).await;
        let verdicts = [
            ("gateway", gateway.is_ok_and(|reply| reply.status != 401)),
            ("tunnel", tunnel.is_ok_and(|verdict| verdict == Verdict::Admitted)),
            ("peer", peer.host("peer.spokewire.internal").certificate(credential).try_get("/").await.is_ok()),
            ("konnectivity", konnectivity.certificate(credential).try_get("/").await.is_ok()),
        ];
        verdicts.into_iter().filter_map(|(port, admits)| admits.then_some(port)).collect::<Vec<_>>()
    };

    assert_eq!(
        ports_that_admit(&hub.cluster.authority.client("root", "system:masters").must()).await,
        ["gateway"]
    );
    assert_eq!(ports_that_admit(&key_of(&spoke).await).await, ["tunnel"]);
    assert_eq!(ports_that_admit(&pair(names::PEER_TLS_SECRET).await).await, ["peer"]);
    assert_eq!(ports_that_admit(&pair("proxy-client").await).await, ["konnectivity"]);
    for serving in [names::GATEWAY_TLS_SECRET, names::TUNNEL_TLS_SECRET, names::METRICS_TLS_SECRET] {
        assert_eq!(ports_that_admit(&pair(serving).await).await, [""; 0], "{serving}");
    }

    let metrics = Caller::new(replica.metrics.address, &field(names::METRICS_TLS_SECRET, "ca.crt").await);
    let metrics = metrics.host(&format!("spokewire-proxy-server-metrics.{}.svc", hub.namespace));
    for token in [spoke.token.reveal(), spoke.token.secret.clone()] {
        hub.anonymous().token(&token).get(&spoke.path("/version")).await.refusal(401);
        assert_eq!(metrics.token(&token).get("/metrics").await.status, 401);
    }
}

#[tokio::test]
async fn deleting_a_spoke_ends_its_watches_and_its_key_stays_refused() {
    let hub = Hub::shared().await;
    let spoke = hub.spoke().start().await;
    let caller = hub.caller(&hub.admin_of(&[&spoke]).await);
    let mut watches = Vec::new();
    for replica in hub.replicas() {
        for caller in caller.via(replica.ports.gateway.address).both_versions() {
            let watch = caller
                .open(Request::get(spoke.path("/api/v1/namespaces?watch=1")).body("").must())
                .await
                .must();
            assert_eq!(watch.status(), 200);
            watches.push(watch.into_body().collect());
        }
    }

    hub.spokewire(&format!("unregister {}", spoke.name)).ok().await;
    let ends = tokio::time::timeout(Duration::from_secs(2), futures::future::join_all(watches)).await;
    assert!(ends.expect("the watches end").iter().all(Result::is_err), "a cut watch looked complete");

    let token = hub.install.register(&spoke.name, json!({})).await.must();
    let verdict = ask_for_tunnel(hub, &token, &key_of(&spoke).await, &spoke.name).await;
    assert_eq!(verdict.must(), Verdict::UnknownKey);
    logged(&spoke.agent, "the hub does not know this key").await;
    let reused = agent_with(hub, &spoke.token).await;
    logged(&reused.agent, "is not valid").await;
    caller.get(&spoke.path("/version")).await.refusal(503);
}

#[tokio::test]
async fn the_token_can_arrive_later_in_a_secret_of_the_users() {
    let hub = Hub::shared().await;
    let spoke =
        hub.spoke().values(json!({"joinToken": "", "existingJoinSecret": "delivered"})).install().await;
    spoke.agent.start().must();
    logged(&spoke.agent, "there is no join token").await;
    let metadata = json!({"name": "delivered", "namespace": spoke.namespace});
    let data = json!({"token": spoke.token.reveal() + "\n"});
    spoke
        .cluster
        .apply(json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": data}))
        .await;
    hub.connected(&spoke.name).await;
}
