//! The audit line, and what no log may hold.

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use http::Request;
use serde_json::{Value, json};
use spokewire_tests::*;

use super::{
    app::App,
    becomes, get_with, self_review,
    shop::{proxy_path, resolve, service},
    upgrades::switch,
};

/// Waits for the line about this path, and returns it less the fields that vary.
async fn line_about(replica: &ProxyServer, path: &str) -> Value {
    let mut line: Value =
        serde_json::from_str(&logged(replica, &format!("\"path\":\"{path}\"")).await).must();
    assert!(line["duration_ms"].as_f64().unwrap() > 0.0);
    assert_has(line["remote"].as_str().unwrap(), "127.0.0.1:");
    assert_eq!(line["target"], "audit");
    let varies = ["duration_ms", "remote", "target", "timestamp", "level", "message", "path"];
    line.as_object_mut().unwrap().retain(|field, _| !varies.contains(&field.as_str()));
    line
}

#[tokio::test]
async fn refusals_writes_and_upgrades_get_a_line_and_no_log_holds_a_credential() {
    let (hub, cluster) =
        tokio::join!(Hub::builder().replica_args(&["--log-level=trace"]).start(), Cluster::east());
    let (namespace, server) = (cluster.namespace("audited").await, Upstream::plain(App::new().router()));
    cluster.apply(service(&namespace, "app", &[("web", 80)])).await;
    let exposed = json!([{"namespace": namespace, "service": "app"}]);
    let spoke = hub
        .spoke()
        .named("audited")
        .spec(json!({"exposedServices": exposed}))
        .values(json!({"allowedServices": ["*"], "logLevel": "trace"}))
        .arg(resolve(&namespace, "app", 80, server.address))
        .start()
        .await;
    let (replica, user) = (hub.replica(0), hub.admin_of(&[&spoke]).await);
    let (caller, app) = (hub.caller(&user), spoke.path(&proxy_path(&namespace, "http:app:")));
    let app_name = format!("{namespace}/http:app:");
    let by_user = |verb: &str, status: u16, more: &[(&str, &str)]| {
        let mut line =
            json!({"user": user.name, "realm": "hub", "spoke": "audited", "verb": verb, "status": status});
        more.iter().for_each(|(field, value)| line[field] = (*value).into());
        line
    };

    caller.get("/audited/version").await.with_status(200).must();
    hub.anonymous().token("secret-but-wrong").get("/audited/api?token=secret-in-a-query").await.refusal(401);
    let refused = json!({"spoke": "audited", "verb": "GET", "status": 401, "refusal": "unauthenticated"});
    assert_eq!(line_about(&replica, "/audited/api").await, refused);

    self_review(&caller, "/audited", &[("impersonate-user", "ada")]).await.with_status(201).must();
    let write = line_about(&replica, &spoke.path(super::SELF_REVIEW)).await;
    assert_eq!(write, by_user("POST", 201, &[("impersonating", "ada")]));

    let session = format!("{app}/listen-first");
    let _open = switch(&caller, &session).await;
    assert_eq!(line_about(&replica, &session).await, by_user("POST", 101, &[("service", &app_name)]));

    hub.configure(json!({"spokeDefaults": {"authentication": {"spokeTokens": true}}})).await;
    let own_token = cluster.account_token(&spoke.namespace, "spokewire-agent").await.must();
    becomes(&caller.token(&own_token), "/audited/api/v1/nodes", 403).await;
    assert_has(logged(&replica, "\"realm\":\"spoke\"").await, ":spokewire-agent\"");
    assert!(!replica.log().contains("/audited/version"));

    hub.configure(json!({"gateway": {"audit": "All"}})).await;
    eventually("a read gets a line", async || {
        caller.try_get("/audited/version").await?;
        anyhow::ensure!(replica.log().contains("/audited/version"));
        Ok(())
    })
    .await;
    assert_eq!(line_about(&replica, "/audited/version").await, by_user("GET", 200, &[]));

    // Each other place where a credential can be, on calls that work and on calls that fail.
    let encoded = BASE64_URL_SAFE_NO_PAD.encode(&user.token);
    let subprotocol = format!("base64url.bearer.authorization.k8s.io.{encoded}");
    let headers = [
        ("sec-websocket-protocol", subprotocol.as_str()),
        ("spokewire-upstream-authorization", "Bearer secret-of-the-service"),
        ("cookie", "session=secret-in-a-cookie"),
    ];
    for service in ["http:app:", "https:app:", "http:absent:", "no:such:scheme"] {
        let path = spoke.path(&format!("{}/?key=secret-in-a-query", proxy_path(&namespace, service)));
        for caller in [hub.anonymous(), caller.http1(), caller.token(&own_token)] {
            get_with(&caller, &path, &headers).await;
        }
    }
    caller
        .http1()
        .send(Request::post("https://user:secret-in-a-url@localhost/audited/last").body("").must())
        .await;
    caller.raw_http1(format!("GET / HTTP/1.1\r\nAuthorization : Bearer {}\r\n\r\n", user.token)).await.must();
    line_about(&replica, "/audited/last").await;

    let join_token = spoke.token.reveal();
    for log in [replica.log(), spoke.agent.log(), hub.manager(0).log()] {
        // Each JWT begins with "eyJ", so this covers the processes' own tokens too.
        for secret in ["secret-", &user.token, &encoded, &join_token, "eyJ", "PRIVATE KEY"] {
            assert_eq!(log.lines().find(|line| line.contains(secret)), None);
        }
    }
}
