//! How a URL chooses a spoke, and what that means for a browser.

use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};
use serde_json::json;
use spokewire_tests::*;

use super::{
    get_with, header,
    shop::{NAMESPACE, Shop, proxy_path},
};

#[tokio::test]
async fn a_host_name_chooses_the_spoke_and_no_path_changes_that() {
    let Fleet { hub, west, admin, .. } = fleet().await;
    let namespace = west.cluster.namespace("by-host").await;
    let path = format!("/api/v1/namespaces/{namespace}");
    for caller in hub.caller(admin).both_versions() {
        caller.host("west.fleet.test").get(&path).await.with_status(200).must();
        assert_has(caller.host("east.fleet.test").get(&path).await.refusal(404), &namespace);
        assert_eq!(caller.host("east.fleet.test").get(&west.path(&path)).await.status, 404);
        assert_eq!(caller.host("east.fleet.test").get("/_fleet").await.status, 404);
        assert_has(caller.host("north.fleet.test").get(&path).await.refusal(403), "spoke \"north\"");
    }
    hub.anonymous().host("west.fleet.test").get(&path).await.refusal(401);
}

#[tokio::test]
async fn spokes_that_share_an_origin_are_sandboxed_and_one_with_its_own_keeps_its_cookies() {
    let shop = Shop::shared().await;
    let asked = [
        ("reply-set-cookie", "session=1; Domain=fleet.test; Secure"),
        ("reply-alt-svc", "h2=\"elsewhere.test:443\""),
        ("reply-content-security-policy", "default-src *"),
        ("reply-x-own", "kept"),
    ];
    let policies =
        |reply: &Reply| Vec::from_iter(reply.headers.get_all("content-security-policy").iter().cloned());
    let by_path = get_with(&shop.caller(), &shop.path("http:web:", "/headers"), &asked).await;
    assert_eq!(policies(&by_path), ["default-src *", "sandbox"]);
    let names = ["set-cookie", "alt-svc", "x-content-type-options", "x-own"];
    assert_eq!(names.map(|name| header(&by_path, name)), [None, None, Some("nosniff"), Some("kept")]);

    let (caller, prefix) = (shop.caller().host(&shop.host()), proxy_path(NAMESPACE, "http:web:"));
    let by_host = get_with(&caller, &format!("{prefix}/headers"), &asked).await;
    assert_eq!(policies(&by_host), ["default-src *"]);
    assert_eq!(
        names.map(|name| header(&by_host, name)),
        [Some("session=1; Secure"), None, None, Some("kept")]
    );
    let seen = get_with(&caller, &prefix, &[("cookie", "a=1"), ("cookie", "b=2")]).await.json();
    assert_eq!(seen["headers"]["cookie"], json!(["a=1; b=2"]));
}

#[tokio::test]
async fn whatever_follows_a_service_arrives_there_byte_for_byte() {
    let shop = Shop::shared().await;
    let elsewhere = proxy_path(NAMESPACE, "http:hidden:");
    let pieces = [
        "/", "//", "/..", "/.", "/%2e%2E", "%2f", "%2F", "%00", "%25", "%zz", "%c3%a9", ";a=b", "?", "&a=1",
        "&a=2", "+", "%20", "=", "@", ":", "|", "/east", &elsewhere,
    ];
    let mut random = StdRng::seed_from_u64(1);
    for caller in shop.callers() {
        let mut connection = caller.connect().await.must();
        for _ in 0..50 {
            let tail: String =
                (0..random.random_range(0..9)).map(|_| *pieces.choose(&mut random).unwrap()).collect();
            let tail = format!("/{tail}");
            let seen = connection.get(&shop.path("http:web:", &tail)).await.must().json();
            assert_eq!([&seen["host"], &seen["path"]], ["web.shop.svc", &tail]);
        }
    }
    assert_eq!(shop.untouched.connections(), 0);
}

#[tokio::test]
async fn a_path_with_no_leading_slash_is_refused() {
    let shop = Shop::shared().await;
    let (caller, host, bearer) = (shop.hub.anonymous(), shop.host(), format!("Bearer {}", shop.admin.token));
    let over_http2 = async |path, service| {
        let pseudo = [(":method", "POST"), (":scheme", "https"), (":authority", &host), (":path", path)];
        let own = [("authorization", bearer.as_str()), ("spokewire-service", service)];
        caller.raw_http2(&[&pseudo[..], &own].concat()).await
    };
    assert_has(over_http2("/shop.Echo/Other", "shop/http:web:").await.must(), "web.shop.svc");
    for path in ["shop.Echo/Other", "*", "?x"] {
        match over_http2(path, "shop/http:guarded:").await {
            Ok(body) => assert_has(body, "must start with /"),
            Err(error) => assert_has(error.to_string(), "reset"),
        }
    }
    for line in ["GET shop.Echo/Other", "OPTIONS *", "CONNECT guarded.shop.svc:80"] {
        let request = format!(
            "{line} HTTP/1.1\r\nHost: {host}\r\nAuthorization: {bearer}\r\n\
             Spokewire-Service: shop/http:guarded:\r\nConnection: close\r\n\r\n"
        );
        assert_has(caller.raw_http1(request).await.must(), "HTTP/1.1 400 ");
    }
    assert_eq!(shop.untouched.connections(), 0);
}
