//! Who the spoke takes a caller for, and what it never sees.

use axum::{Router, extract::Path, response::Redirect, routing::get};
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use http::Request;
use serde_json::{Value, json};
use spokewire_tests::*;

async fn who_am_i(caller: &Caller, headers: &[(&str, &str)]) -> Reply {
    let request = Request::post("/east/apis/authentication.k8s.io/v1/selfsubjectreviews");
    let request = headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
    let review = json!({"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"});
    caller.send(request.header("content-type", "application/json").body(review.to_string()).must()).await
}

fn identity(reply: Reply) -> Value {
    reply.with_status(201).must().json()["status"]["userInfo"].take()
}

#[tokio::test]
async fn the_spoke_sees_the_prefixed_user_and_groups_whatever_headers_are_sent() {
    let hub = fleet().await.hub;
    let user = hub.cluster.user_with(json!({"username": unique("ada"), "groups": ["ops", "Site Ops"]}));
    hub.allow(&user, &["east"]).await;
    let expected = json!({
        "username": format!("cluster:hub:{}", user.name),
        "groups": ["cluster:hub:ops", "cluster:hub:Site Ops", "cluster:hub:system:authenticated", "system:authenticated"],
    });

    for caller in hub.caller(&user).both_versions() {
        assert_eq!(identity(who_am_i(&caller, &[]).await), expected);
        for header in [
            ("x-remote-user", "admin"),
            ("x-remote-group", "system:masters"),
            ("x-forwarded-user", "admin"),
            ("impersonate_user", "admin"),
            ("spokewire-caller-bin", "CgVhZG1pbg"),
            ("spokewire-caller", "CgVhZG1pbg"),
            ("spokewire-upstream-authorization", "Bearer other"),
            ("connection", "impersonate-user, impersonate-group, spokewire-caller"),
        ] {
            assert_eq!(identity(who_am_i(&caller, &[header]).await), expected, "{header:?}");
        }
        // These ask to act as someone else, which the spoke has not allowed.
        for headers in [
            &[("impersonate-user", "admin")][..],
            &[("impersonate-user", "admin"), ("impersonate-group", "system:masters")],
            &[("impersonate-group", "system:masters")],
            &[("impersonate-uid", "0")],
            &[("impersonate-extra-scopes", "all")],
        ] {
            let reply = who_am_i(&caller, headers).await;
            assert!([400, 403].contains(&reply.status), "{headers:?}: {reply:?}");
        }
    }
}

#[tokio::test]
async fn a_hub_master_has_no_rights_on_a_spoke_that_granted_none() {
    let hub = fleet().await.hub;
    let by_token = hub.cluster.user_with(json!({"username": "root", "groups": ["system:masters"]}));
    let by_certificate = hub.cluster.authority.client("root", "system:masters").must();
    for caller in [hub.caller(&by_token), hub.anonymous().certificate(&by_certificate)] {
        let message = caller.get("/east/api/v1/secrets").await.refusal(403);
        assert_has(message, r#"User "cluster:hub:root" cannot list resource "secrets""#);
        assert_eq!(identity(who_am_i(&caller, &[]).await)["groups"][0], "cluster:hub:system:masters");
    }
}

/// An API server's stand-in that notes every header, and redirects to wherever [`redirect_to`] says.
fn observer() -> Upstream {
    let redirect = get(async |Path(to): Path<String>| {
        Redirect::temporary(str::from_utf8(&BASE64_URL_SAFE_NO_PAD.decode(to).must()).must())
    });
    Upstream::tls(Router::new().route("/redirect-{to}", redirect).fallback(async || "arrived"), &[])
}

fn redirect_to(location: &str) -> String {
    format!("/redirect-{}", BASE64_URL_SAFE_NO_PAD.encode(location))
}

#[track_caller]
fn assert_never_saw(upstream: &Upstream, secret: &str) {
    for request in upstream.requests() {
        let values = request.headers.values().map(|value| String::from_utf8_lossy(value.as_bytes()));
        assert!(
            !values.chain([request.uri.to_string().into()]).any(|text| text.contains(secret)),
            "{request:?}"
        );
    }
}

#[tokio::test]
async fn the_hub_token_never_reaches_the_spoke() {
    let (hub, api) = (Hub::shared().await, observer());
    let spoke = hub.spoke().api_server(&api).start().await;
    let user = hub.admin_of(&[&spoke]).await;
    for caller in hub.caller(&user).both_versions() {
        assert_eq!(caller.get(&spoke.path("/observed")).await.text(), "arrived");
    }
    // Browsers cannot set Authorization on a WebSocket, so Kubernetes takes a token as a subprotocol.
    let encoded = BASE64_URL_SAFE_NO_PAD.encode(&user.token);
    let upgrade = Request::get(spoke.path("/observed"))
        .header("connection", "Upgrade")
        .header("upgrade", "websocket")
        .header(
            "sec-websocket-protocol",
            format!("v5.channel.k8s.io, base64url.bearer.authorization.k8s.io.{encoded}"),
        );
    assert_eq!(hub.caller(&user).http1().send(upgrade.body("").must()).await.text(), "arrived");

    let observed: Vec<_> =
        api.requests().into_iter().filter(|request| request.uri.path() == "/observed").collect();
    let seen_as =
        |request: &http::request::Parts| request.headers["impersonate-user"].to_str().must().to_owned();
    assert_eq!(
        observed.iter().map(seen_as).collect::<Vec<_>>(),
        vec![format!("cluster:hub:{}", user.name); 3]
    );
    assert_never_saw(&api, &user.token);
    assert_never_saw(&api, &encoded);
}

#[tokio::test]
async fn a_redirect_cannot_lead_kubectl_and_its_token_away() {
    let (hub, api, elsewhere) = (fleet().await.hub, observer(), Upstream::plain(Router::new()));
    let spoke = hub.spoke().api_server(&api).start().await;
    let user = hub.admin_of(&[&spoke]).await;
    let follow = |to: &str| hub.kubectl_raw(&user, &spoke.path(&redirect_to(to)));

    for away in [format!("http://{}/", elsewhere.address), format!("//{}/", elsewhere.address)] {
        assert_has(follow(&away).fails().await, "a redirect that leads away");
    }
    let other_spoke = redirect_to(&format!("https://localhost:{}/east/version", hub.gateway.address.port()));
    hub.caller(&user).get(&spoke.path(&other_spoke)).await.refusal(502);
    for within in ["/moved", "moved", "/../east/version"] {
        assert_eq!(follow(within).ok().await, "arrived", "{within}");
    }
    assert_eq!(elsewhere.connections(), 0);
    assert_never_saw(&api, &user.token);
}
