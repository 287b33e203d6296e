//! ID tokens. The shared hub lets issuers be at 127.0.0.1, and at no other special-purpose address.

use anyhow::ensure;
use serde_json::{Value, json};
use spokewire_tests::*;

use super::{
    becomes,
    issuer::{DISCOVERY, Issuer, KEY},
    jwt::{Key, from_now, unsigned},
    seen_as,
};

/// Registers a Spoke with these issuers but no agent, and returns a path on it. A good token there gets a
/// 403 that names its user.
async fn trusting(hub: &Hub, issuers: &[Value]) -> String {
    let name = unique("oidc");
    hub.install.register(&name, json!({"authentication": {"oidc": issuers}})).await.must();
    format!("/{name}/version")
}

fn on_one_replica(hub: &Hub) -> Caller {
    hub.anonymous().via(hub.replica(0).ports.gateway.address)
}

#[tokio::test]
async fn an_id_token_is_a_hub_identity_on_the_spokes_that_trust_its_issuer() {
    let (hub, of_fleet, of_spoke) = (Hub::start().await, Issuer::start(), Issuer::start());
    let options = json!({"usernamePrefix": "corp:", "groupsClaim": "teams", "groupsPrefix": "team:"});
    let own_list = json!({"authentication": {"oidc": [of_spoke.entry(json!({"usernameClaim": "email"}))]}});
    let (usual, special) = tokio::join!(hub.spoke().start(), hub.spoke().spec(own_list).start());
    let ada = hub.anonymous().token(&of_fleet.token(json!({"teams": ["web", "system:masters"]})));
    ada.get(&usual.path("/version")).await.refusal(401);

    // Loopback is refused until its range is listed.
    hub.configure(json!({"spokeDefaults": {"authentication": {"oidc": [of_fleet.entry(options)]}}})).await;
    becomes(&ada, &usual.path("/version"), 503).await;
    logged(&hub.replica(0), "oidcAllowedRanges").await;
    assert_eq!(of_fleet.server.connections(), 0);
    hub.configure(json!({"gateway": {"oidcAllowedRanges": ["127.0.0.1/32"]}})).await;
    assert_has(becomes(&ada, &usual.path("/version"), 403).await.refusal(403), "user \"oidc:corp:ada\"");

    for name in ["oidc:corp:ada", "oidc:bob@example.com"] {
        hub.allow(&User { name: name.to_owned(), token: String::new() }, &[&usual.name, &special.name]).await;
    }
    becomes(&ada, &usual.path("/version"), 200).await;
    let groups =
        ["cluster:hub:oidc:team:web", "cluster:hub:oidc:team:system:masters", "system:authenticated"];
    let expected = json!({"username": "cluster:hub:oidc:corp:ada", "groups": groups});
    assert_eq!(seen_as(&ada, &usual.path("")).await, expected);

    let bob = hub.anonymous().token(&of_spoke.token(json!({"email": "bob@example.com"})));
    assert_eq!(seen_as(&bob, &special.path("")).await["username"], "cluster:hub:oidc:bob@example.com");
    bob.get(&usual.path("/version")).await.refusal(401);
    bob.get("/_fleet").await.refusal(401);
    ada.get(&special.path("/version")).await.refusal(401);
}

#[tokio::test]
async fn each_option_and_claim_counts() {
    let (hub, issuer) = (Hub::shared().await, Issuer::start());
    let by_email = json!({
        "audiences": ["mail", "post"], "usernameClaim": "email", "groupsClaim": "groups",
        "requiredClaims": {"tenant": "ours"},
    });
    let bare = json!({"audiences": ["bare"], "usernamePrefix": "-"});
    let plain = trusting(hub, &[issuer.entry(bare), issuer.entry(json!({}))]).await;
    let strict = trusting(hub, &[issuer.entry(by_email)]).await;
    let caller = on_one_replica(hub);
    let answer = async |path, claims: Value| caller.token(&issuer.token(claims)).get(path).await;
    let mail = |claim: &str, value: Value| {
        let mut claims = json!({"aud": "post", "email": "ada@example.com", "tenant": "ours"});
        claims[claim] = value;
        claims
    };
    becomes(&caller.token(&issuer.token(mail("groups", "one".into()))), &strict, 403).await;

    let by_subject = format!("oidc:{}#ada", issuer.url);
    for (path, claims, user) in [
        (&plain, json!({}), by_subject.as_str()),
        (&plain, json!({"aud": ["other", "fleet"]}), &by_subject),
        (&plain, json!({"nbf": from_now(60), "exp": from_now(60) as f64 + 0.5}), &by_subject),
        (&plain, json!({"aud": "bare", "sub": "system:admin"}), "oidc:system:admin"),
        (&strict, mail("email_verified", true.into()), "oidc:ada@example.com"),
    ] {
        assert_has(answer(path, claims).await.refusal(403), format!("user {user:?}"));
    }
    for (path, claims, why) in [
        (&plain, json!({"aud": "other"}), "another audience"),
        (&plain, json!({"aud": null}), "\"aud\""),
        (&plain, json!({"exp": from_now(-5)}), "expired"),
        (&plain, json!({"exp": null}), "\"exp\""),
        (&plain, json!({"nbf": from_now(900), "exp": from_now(1800)}), "not valid yet"),
        (&plain, json!({"sub": ""}), "\"sub\""),
        (&plain, json!({"iss": format!("{}/", issuer.url)}), "does not accept the token"),
        (&strict, mail("tenant", "theirs".into()), "\"tenant\""),
        (&strict, mail("tenant", Value::Null), "\"tenant\""),
        (&strict, mail("email", Value::Null), "\"email\""),
        (&strict, mail("email_verified", false.into()), "not verified"),
        (&strict, mail("groups", json!([1])), "groups"),
    ] {
        assert_has(answer(path, claims).await.refusal(401), why);
    }
}

#[tokio::test]
async fn only_the_listed_algorithms_and_published_keys_are_accepted() {
    let (hub, issuer, p256, p384) = (Hub::shared().await, Issuer::start(), Key::p256(), Key::p384());
    issuer.publish(&[("p256", &p256), ("p384", &p384), ("first", &KEY)]);
    let by_default = trusting(hub, &[issuer.entry(json!({}))]).await;
    let listed =
        trusting(hub, &[issuer.entry(json!({"algorithms": ["ES256", "ES384", "PS384", "RS512"]}))]).await;
    let (caller, claims) = (on_one_replica(hub), issuer.claims(json!({})));
    for (algorithm, key) in [("ES256", &p256), ("ES384", &p384), ("PS384", &KEY), ("RS512", &KEY)] {
        let caller = caller.token(&key.sign(&json!({"alg": algorithm}), &claims));
        becomes(&caller, &listed, 403).await;
        assert_has(caller.get(&by_default).await.refusal(401), "only [RS256]");
    }
    for token in [
        issuer.token(json!({})),
        Key::p256().sign(&json!({"alg": "ES256", "kid": "p256"}), &claims),
        format!("{}.", unsigned(&json!({"alg": "none"}), &claims)),
        format!("{}.c2VjcmV0", unsigned(&json!({"alg": "HS256"}), &claims)),
    ] {
        caller.token(&token).get(&listed).await.refusal(401);
    }
}

#[tokio::test]
async fn a_new_key_works_and_the_old_one_stops_but_strangers_cause_few_fetches() {
    let (hub, issuer) = (Hub::shared().await, Issuer::start());
    let path = trusting(hub, &[issuer.entry(json!({"algorithms": ["RS256", "ES256"]}))]).await;
    let (caller, new_key) = (on_one_replica(hub), Key::p256());
    let old = caller.token(&issuer.token(json!({})));
    let new =
        caller.token(&new_key.sign(&json!({"alg": "ES256", "kid": "second"}), &issuer.claims(json!({}))));
    becomes(&old, &path, 403).await;

    let (mut stranger, began) = (new.connect().await.must(), std::time::Instant::now());
    for _ in 0..100 {
        assert_has(stranger.get(&path).await.must().refusal(401), "none of the issuer's keys");
    }
    let fetches = issuer.server.requests().iter().filter(|request| request.uri == "/keys").count();
    assert!(fetches as u64 <= 2 + began.elapsed().as_secs() / 3, "{fetches}");

    issuer.publish(&[("second", &new_key)]);
    becomes(&new, &path, 403).await;
    old.get(&path).await.refusal(401);

    // Known keys go on working while the issuer is down.
    drop(issuer);
    becomes(&old, &path, 503).await;
    new.get(&path).await.refusal(403);
}

#[tokio::test]
async fn keys_come_only_from_a_verified_issuer_at_an_allowed_address() {
    let hub = Hub::shared().await;
    let (caller, replica) = (on_one_replica(hub), hub.replica(0));
    let moved = Issuer::start();
    for (from, to) in [(DISCOVERY, "/moved".to_owned()), ("/keys", format!("{}/moved-keys", moved.url))] {
        let page = moved.serve(from, to.as_str().into()).unwrap();
        moved.serve(to.trim_start_matches(&moved.url), page);
    }
    becomes(&caller.token(&moved.token(json!({}))), &trusting(hub, &[moved.entry(json!({}))]).await, 403)
        .await;

    let outside_range = std::net::TcpListener::bind("127.0.0.2:0").must();
    let outside = format!("https://{}/keys", outside_range.local_addr().must());
    let plain = Upstream::plain(axum::Router::new());
    let discovery = |issuer: &Issuer, keys: &str| json!({"issuer": issuer.url, "jwks_uri": keys});
    type Page<'a> = &'a dyn Fn(&Issuer) -> Value;
    let faults: [(&str, Page); _] = [
        ("special-purpose", &|_| outside.as_str().into()),
        ("special-purpose", &|issuer| discovery(issuer, &outside)),
        ("only https", &|issuer| discovery(issuer, &format!("http://{}/keys", plain.address))),
        ("redirects", &|_| DISCOVERY.into()),
        ("is for the issuer", &|_| discovery(&moved, &format!("{}/keys", moved.url))),
        ("invalid peer certificate", &|issuer| discovery(issuer, &format!("{}/keys", moved.url))),
    ];
    for (cause, page) in faults {
        let issuer = Issuer::start();
        issuer.serve(DISCOVERY, page(&issuer));
        let path = trusting(hub, &[issuer.entry(json!({}))]).await;
        let refusal = becomes(&caller.token(&issuer.token(json!({}))), &path, 503).await.refusal(503);
        assert_has(refusal, "the issuer's keys could not be fetched");
        eventually(cause, async || {
            ensure!(replica.log().lines().any(|line| line.contains(&issuer.url) && line.contains(cause)));
            Ok(())
        })
        .await;
    }
    outside_range.set_nonblocking(true).must();
    assert!(outside_range.accept().is_err() && plain.connections() == 0);
}
