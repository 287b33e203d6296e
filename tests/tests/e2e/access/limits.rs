//! Limits lie above real use, and passing one costs only that request.

use futures::future::join_all;
use http::Request;
use http_body_util::{BodyExt, Full};
use serde_json::json;
use spokewire_cli::rig::PATIENCE;
use spokewire_tests::*;

use super::{becomes, get_with, on_each_replica, reconfigure, seen_as, self_review, shop::Shop};

/// A watch, which would break with the tunnel.
struct Witness<'a>(&'a TestSpoke, hyper::body::Incoming);

impl<'a> Witness<'a> {
    async fn open(caller: &Caller, spoke: &'a TestSpoke) -> Self {
        let watch = format!("/api/v1/namespaces/{}/services?watch=true", spoke.namespace);
        let response = caller.open(Request::get(spoke.path(&watch)).body("").must()).await.must();
        assert_eq!(response.status(), 200);
        Self(spoke, response.into_body())
    }

    async fn assert_unbroken(mut self) {
        self.0
            .cluster
            .apply(super::shop::service(&self.0.namespace, &unique("witness"), &[("web", 80)]))
            .await;
        let frame = tokio::time::timeout(PATIENCE, self.1.frame()).await.must().unwrap().must();
        assert_has(String::from_utf8_lossy(frame.data_ref().unwrap()), "ADDED");
    }
}

#[tokio::test]
async fn large_tokens_and_a_thousand_groups_work_on_every_hop() {
    let Fleet { hub, east, admin, .. } = fleet().await;
    let groups: Vec<_> =
        (0..1000).map(|n| format!("cn=team-{n:04},ou=engineering,ou=groups,dc=example,dc=com")).collect();
    let user = hub
        .cluster
        .user_with_token(&"t".repeat(100_000), json!({"username": unique("joiner"), "groups": groups}));
    hub.allow(&user, &[&east.name]).await;
    let mut as_groups = vec![("impersonate-user", "ada")];
    as_groups.extend(groups.iter().map(|group| ("impersonate-group", group.as_str())));
    for replica in on_each_replica(hub, &hub.anonymous()) {
        for caller in replica.both_versions() {
            let seen = seen_as(&caller.token(&user.token), &east.path("")).await;
            assert_eq!(seen["groups"][999], format!("cluster:hub:{}", groups[999]));
            let seen = self_review(&caller.token(&admin.token), &east.path(""), &as_groups).await.json();
            assert_eq!(seen["status"]["userInfo"]["groups"][999], groups[999], "{seen}");
        }
    }
}

#[tokio::test]
async fn headers_over_128_kib_get_a_431_and_the_tunnel_stays_up() {
    let shop = Shop::shared().await;
    let witness = Witness::open(&shop.caller(), &shop.spoke).await;
    for caller in shop.callers() {
        for path in
            [shop.spoke.path("/version"), shop.path("http:web:", "/headers"), shop.path("secure", "/headers")]
        {
            get_with(&caller, &path, &[("x-large", &"x".repeat(127 << 10))]).await.with_status(200).must();
            let over = get_with(&caller, &path, &[("x-large", &"x".repeat(128 << 10))]).await;
            assert_has(over.refusal(431), "131072 bytes");
        }
        // Far over the limit, the connection may close before the request has left.
        let huge = Request::get(shop.spoke.path("/version")).header("x-large", "x".repeat(3 << 20));
        assert!(caller.try_send(huge.body("").must()).await.ok().is_none_or(|reply| reply.status == 431));
    }

    let groups: Vec<_> = (0..2000).map(|n| format!("{n:01000}")).collect();
    let user = shop.hub.cluster.user_with(json!({"username": unique("everyone"), "groups": groups}));
    shop.hub.allow(&user, &[&shop.spoke.name]).await;
    assert_has(shop.hub.caller(&user).get(&shop.spoke.path("/version")).await.refusal(431), "groups");
    witness.assert_unbroken().await;
}

#[tokio::test]
async fn a_spokes_stream_limit_holds_over_all_replicas() {
    let hub = Hub::shared().await;
    let spoke = hub.spoke().start().await;
    let callers = on_each_replica(hub, &hub.caller(&hub.admin_of(&[&spoke]).await));
    reconfigure(hub, &spoke.name, json!({"limits": {"maxConcurrentStreams": 2}})).await;
    let (first, second) =
        (Witness::open(&callers[0], &spoke).await, Witness::open(&callers[1], &spoke).await);
    for caller in &callers {
        assert_has(caller.get(&spoke.path("/version")).await.refusal(429), "spec.limits");
    }
    drop(first);
    becomes(&callers[0], &spoke.path("/version"), 200).await;
    second.assert_unbroken().await;
}

#[tokio::test]
async fn a_crowd_of_strangers_gets_a_503_and_does_not_disturb_known_callers() {
    let limits = json!({"gateway": {"maxUnauthenticatedConnections": 5, "maxHeaderBytes": 16_384}});
    let hub = Hub::builder().values(limits).start().await;
    let spoke = hub.spoke().start().await;
    let (caller, version) = (hub.caller(&hub.admin_of(&[&spoke]).await), spoke.path("/version"));
    assert_has(get_with(&caller, &version, &[("x-large", &"x".repeat(16_384))]).await.refusal(431), "16384");

    // Connections that have authenticated do not count.
    let mut known = Vec::new();
    for _ in 0..10 {
        let mut connection = caller.connect().await.must();
        connection.get(&version).await.must().with_status(200).must();
        known.push(connection);
    }
    let crowd = join_all((0..5).map(|_| async { hub.anonymous().tls(&["h2"]).await.must() })).await;
    for caller in caller.both_versions() {
        assert_has(caller.get(&version).await.refusal(503), "waiting to authenticate");
    }
    known[0].get(&version).await.must().with_status(200).must();
    drop(crowd);
    becomes(&caller, &version, 200).await;
}

#[tokio::test]
async fn five_hundred_cold_requests_with_one_token_make_one_review_of_each_kind() {
    let hub = Hub::start().await;
    let spoke = hub.spoke().start().await;
    let caller = hub.caller(&hub.admin_of(&[&spoke]).await).via(hub.replica(0).ports.gateway.address);
    let reviews = async || {
        let metrics = hub.cluster.kubectl("get --raw /metrics").ok().await;
        ["tokenreviews", "subjectaccessreviews"].map(|resource| {
            let resource = format!("resource=\"{resource}\"");
            let series = metrics
                .lines()
                .filter(|it| it.starts_with("apiserver_request_total") && it.contains(&resource));
            series.map(|line| line.rsplit(' ').next().unwrap().parse::<u64>().must()).sum::<u64>()
        })
    };
    let (before, began) = (reviews().await, std::time::Instant::now());
    let (caller, version) = (&caller, &spoke.path("/version"));
    let replies = join_all((0..500).map(|_| async move {
        let request = Request::get(version).body(Full::default()).must();
        caller.connect().await.must().open(request).await.must().status()
    }));
    assert!(replies.await.iter().all(|status| *status == 200));
    // A review that is in use is renewed every 7.5 seconds.
    let allowed = 1..=1 + began.elapsed().as_secs() / 7;
    for (before, after) in before.into_iter().zip(reviews().await) {
        assert!(allowed.contains(&(after - before)), "{before} reviews became {after}");
    }
}
