//! Connections that switch protocols, as exec and port-forward do. The pod tests run those themselves.

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use futures::{SinkExt, StreamExt};
use http::Request;
use http_body_util::Full;
use hyper::upgrade::Upgraded;
use hyper_util::rt::TokioIo;
use spokewire_cli::rig::PATIENCE;
use spokewire_tests::*;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    time::timeout,
};
use tokio_tungstenite::tungstenite::{Message, client::IntoClientRequest};

use super::{app::App, on_each_replica, shop::Shop, with_headers};

/// As kubectl asks.
const SPDY: [(&str, &str); 3] = [("connection", "Upgrade"), ("upgrade", "SPDY/3.1"), ("content-length", "0")];

pub async fn switch(caller: &Caller, path: &str) -> TokioIo<Upgraded> {
    let response = caller.http1().open(with_headers(Request::post(path), &SPDY).body("").must()).await.must();
    assert_eq!(response.status(), 101, "{:?}", Reply::read(response).await);
    assert_eq!(response.headers()["upgrade"], "SPDY/3.1");
    TokioIo::new(hyper::upgrade::on(response).await.must())
}

async fn read_all(io: &mut TokioIo<Upgraded>) -> Vec<u8> {
    let mut all = Vec::new();
    timeout(PATIENCE, io.read_to_end(&mut all)).await.must().must();
    all
}

async fn assert_half_closes(app: &App, caller: &Caller, prefix: &str) {
    let sent: Vec<u8> = (0..3_000_000_u32).map(|index| (index % 251) as u8).collect();
    let mut io = switch(caller, &format!("{prefix}/listen-first")).await;
    io.write_all(&sent).await.must();
    io.shutdown().await.must();
    assert!(read_all(&mut io).await == sent);

    let mut heard = app.heard.subscribe();
    let mut io = switch(caller, &format!("{prefix}/speak-first")).await;
    assert_eq!(read_all(&mut io).await, b"that is all");
    io.write_all(b"one more thing").await.must();
    io.shutdown().await.must();
    assert_eq!(timeout(PATIENCE, heard.recv()).await.must().must(), "one more thing");
}

/// Echoes a message, with the token where a browser puts it. Only the other subprotocol may be chosen.
async fn assert_websocket_works(hub: &Hub, user: &User, path: &str) {
    let token = BASE64_URL_SAFE_NO_PAD.encode(&user.token);
    let mut request = format!("wss://localhost{path}").into_client_request().must();
    let offered = format!("base64url.bearer.authorization.k8s.io.{token}, v5.channel.k8s.io");
    request.headers_mut().insert("sec-websocket-protocol", offered.parse().must());
    let io = hub.anonymous().tls(&["http/1.1"]).await.must();
    let (mut socket, response) = tokio_tungstenite::client_async(request, io).await.must();
    assert_eq!(response.headers()["sec-websocket-protocol"], "v5.channel.k8s.io");
    for message in [Message::text("hello"), Message::binary(vec![7; 1 << 20])] {
        socket.send(message.clone()).await.must();
        assert!(timeout(PATIENCE, socket.next()).await.must().unwrap().must() == message);
    }
    socket.close(None).await.must();
    assert!(timeout(PATIENCE, socket.next()).await.must().unwrap().must().is_close());
}

#[tokio::test]
async fn a_service_can_switch_protocols_and_close_either_half_first() {
    let shop = Shop::shared().await;
    for service in ["http:web:", "secure"] {
        for caller in on_each_replica(shop.hub, &shop.caller()) {
            assert_half_closes(&shop.app, &caller, &shop.path(service, "")).await;
        }
        assert_websocket_works(shop.hub, &shop.admin, &shop.path(service, "/socket")).await;
    }
}

#[tokio::test]
async fn so_can_the_api_server_which_sees_the_caller_but_not_the_token() {
    let (hub, app) = (Hub::shared().await, App::new());
    let api = Upstream::tls(app.router(), &[]);
    let spoke = hub.spoke().api_server(&api).start().await;
    let user = hub.admin_of(&[&spoke]).await;
    let before = api.requests().len();
    for caller in on_each_replica(hub, &hub.caller(&user)) {
        assert_half_closes(&app, &caller, &spoke.path("")).await;
    }
    assert_websocket_works(hub, &user, &spoke.path("/socket")).await;

    let requests = api.requests().split_off(before);
    assert_eq!(requests.len(), 5);
    for request in requests {
        assert_eq!(request.headers["impersonate-user"], format!("cluster:hub:{}", user.name));
        let seen = format!("{request:?}");
        assert!(!seen.contains(&user.token) && !seen.contains("base64url.bearer"), "{seen}");
    }
}

#[tokio::test]
async fn a_refused_upgrade_passes_through_and_leaves_the_connection_usable() {
    let shop = Shop::shared().await;
    for caller in on_each_replica(shop.hub, &shop.caller().http1()) {
        let mut connection = caller.connect().await.must();
        let mut offer = async |path| {
            let request = with_headers(Request::post(path), &SPDY).body(Full::default()).must();
            Reply::read(connection.open(request).await.must()).await.must()
        };
        let refused = offer(shop.path("http:web:", "/no-upgrade")).await;
        assert_eq!((refused.status, refused.text().as_str()), (400, "try another protocol"));
        let no_pod =
            offer(shop.spoke.path("/api/v1/namespaces/shop/pods/none/exec?command=ls&stdout=1")).await;
        assert_eq!(no_pod.refusal(404), "pods \"none\" not found");
        connection.get(&shop.spoke.path("/version")).await.must().with_status(200).must();
    }
}

#[tokio::test]
async fn an_offer_to_upgrade_does_not_cost_a_request_its_body() {
    let shop = Shop::shared().await;
    let offer = [("connection", "Upgrade"), ("upgrade", "h2c")];
    let request = with_headers(Request::post(shop.path("http:web:", "/")), &offer).body("twelve bytes");
    assert_eq!(shop.caller().http1().send(request.must()).await.json()["length"], 12);
}
