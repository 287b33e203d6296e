//! A spoke's own service-account tokens: the only credentials that the hub ever passes on.

use serde_json::{Value, json};
use spokewire_api::spoke::CONNECTED;
use spokewire_tests::*;

use super::{
    app::App,
    becomes, get_with,
    issuer::Issuer,
    jwt::{Key, claims_of, from_now},
    on_each_replica, reconfigure, seen_as, self_review,
    shop::{proxy_path, resolve, service},
};

fn opted_in() -> Value {
    json!({"authentication": {"spokeTokens": true}})
}

/// A new service account's namespace and token.
async fn robot(cluster: &Cluster) -> (String, String) {
    let namespace = cluster.namespace("robots").await;
    let metadata = json!({"name": "robot", "namespace": namespace});
    cluster.apply(json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata})).await;
    let token = cluster.account_token(&namespace, "robot").await.must();
    (namespace, token)
}

/// The token with one claim changed, as its cluster would have signed it.
fn reissued(cluster: &Cluster, token: &str, claim: &str, value: Value) -> String {
    let pem = std::fs::read_to_string(cluster.kubeconfig.with_file_name("accounts.key")).must();
    let mut claims = claims_of(token);
    claims[claim] = value;
    Key::p256_from_pem(&pem).sign(&json!({"alg": "ES256"}), &claims)
}

/// Tokens that the cluster signed but does not accept.
fn unacceptable(cluster: &Cluster, token: &str) -> [String; 2] {
    [("aud", json!(["vault"])), ("exp", json!(from_now(-3600)))]
        .map(|(claim, value)| reissued(cluster, token, claim, value))
}

#[tokio::test]
async fn once_opted_in_the_spoke_authorises_its_own_accounts() {
    let (hub, cluster) = tokio::join!(Hub::shared(), Cluster::east());
    let (namespace, token) = robot(cluster).await;
    let server = Upstream::plain(App::new().router());
    cluster.apply(service(&namespace, "app", &[("web", 80)])).await;
    let spoke = hub
        .spoke()
        .spec(json!({"exposedServices": [{"namespace": namespace, "service": "app"}]}))
        .values(json!({"allowedServices": ["*"]}))
        .arg(resolve(&namespace, "app", 80, server.address))
        .start()
        .await;
    let (caller, prefix, version) = (hub.anonymous().token(&token), spoke.path(""), spoke.path("/version"));
    caller.get(&version).await.refusal(401);

    reconfigure(hub, &spoke.name, opted_in()).await;
    for caller in on_each_replica(hub, &caller) {
        becomes(&caller, &version, 200).await;
    }
    let account = format!("system:serviceaccount:{namespace}:robot");
    assert_eq!(seen_as(&caller, &prefix).await["username"], account);
    assert_has(caller.get(&spoke.path("/api/v1/secrets")).await.refusal(403), &account);
    let as_admin = self_review(&caller, &prefix, &[("impersonate-user", "admin")]).await;
    assert_has(as_admin.refusal(403), format!("User \"{account}\" cannot impersonate"));
    caller.get("/_fleet").await.refusal(401);

    // The signature is good, so only the agent's review can keep this one from the Service.
    let app = spoke.path(&proxy_path(&namespace, "http:app:"));
    let of_deleted_account = robot(cluster).await;
    cluster.kubectl(&format!("delete serviceaccount robot -n {}", of_deleted_account.0)).ok().await;
    for refused in unacceptable(cluster, &token).iter().chain([&of_deleted_account.1]) {
        caller.token(refused).get(&app).await.refusal(401);
    }
    assert_eq!(server.connections(), 0);
    let seen = get_with(&caller, &app, &[]).await.json();
    assert_eq!(seen["headers"]["authorization"], json!([format!("Bearer {token}")]));

    let seen = get_with(&caller, &app, &[("spokewire-upstream-authorization", "Basic b3du")]).await.json();
    assert_eq!(seen["headers"]["authorization"], json!(["Basic b3du"]));

    // While the agent is away, the token is not the trouble.
    spoke.agent.kill();
    hub.install.spoke_is(&spoke.name, CONNECTED, false).await.must();
    assert_has(caller.get(&version).await.refusal(503), "not connected");
    hub.edit_spoke(&spoke.name, json!({"authentication": null})).await;
    becomes(&caller, &version, 401).await;
}

#[tokio::test]
async fn no_other_clusters_token_is_passed_on() {
    let (hub, east, west) = tokio::join!(Hub::shared(), Cluster::east(), Cluster::west());
    let api = Upstream::tls(App::new().router(), &[]);
    let (spoke, twin, (_, own), (_, of_west), (_, of_hub)) = tokio::join!(
        hub.spoke().spec(opted_in()).api_server(&api).start(),
        // Its agent reports the hub's own keys.
        hub.spoke().on(&hub.cluster).spec(opted_in()).api_server(&api).start(),
        robot(east),
        robot(west),
        robot(&hub.cluster),
    );
    let caller = hub.anonymous();
    for caller in on_each_replica(hub, &caller.token(&own)) {
        let seen = becomes(&caller, &spoke.path("/"), 200).await.json();
        assert_eq!(seen["headers"]["authorization"], json!([format!("Bearer {own}")]));
        assert_eq!(seen["headers"]["impersonate-user"], Value::Null);
    }

    let before = api.requests().len();
    let [other_audience, expired] = unacceptable(&hub.cluster, &of_hub);
    for caller in on_each_replica(hub, &caller.token(&other_audience)) {
        eventually("the hub has the twin's keys", async || {
            anyhow::ensure!(
                caller.get(&twin.path("/")).await.refusal(401).contains("the hub's signing keys")
            );
            Ok(())
        })
        .await;
    }
    let forged = Key::p256().sign(&json!({"alg": "ES256"}), &claims_of(&own));
    for target in [&spoke, &twin] {
        for token in [&of_west, &other_audience, &expired, &forged, &east.user("opaque").token] {
            caller.token(token).get(&target.path("/")).await.refusal(401);
        }
        // A good hub token is a hub identity, and this one has no right.
        caller.token(&of_hub).get(&target.path("/")).await.refusal(403);
    }
    caller.token(&own).get(&twin.path("/")).await.refusal(401);
    caller
        .token(&reissued(east, &own, "exp", from_now(-3600).into()))
        .get(&spoke.path("/"))
        .await
        .refusal(401);

    // As if the spoke had claimed the keys of an issuer that the hub trusts.
    let issuer = Issuer::start();
    reconfigure(hub, &spoke.name, json!({"authentication": {"oidc": [issuer.entry(json!({}))]}})).await;
    for caller in on_each_replica(hub, &caller.token(&issuer.token(json!({})))) {
        becomes(&caller, &spoke.path("/"), 403).await;
    }
    let id_token = reissued(east, &own, "iss", issuer.url.as_str().into());
    assert_has(caller.token(&id_token).get(&spoke.path("/")).await.refusal(401), "ID token");
    assert_eq!(api.requests().len(), before);
}
