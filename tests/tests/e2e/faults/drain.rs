//! What is open when a process is told to stop lasts until its deadline.

use std::time::{Duration, Instant};

use futures::future::join_all;
use http::Request;
use hyper::client::conn::http2;
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::*;

const DEADLINE: Duration = Duration::from_secs(10);
const DRAIN_TIMEOUT: &str = "--drain-timeout=10s";

/// Opens each kind of stream through both replicas, and then has `stop` start the drain of `process`.
async fn assert_drains(hub: &Hub, edge: &Edge, process: &Component, stop: impl AsyncFnOnce()) {
    let (mut sessions, mut watches, mut downloads) = (Vec::new(), Vec::new(), Vec::new());
    for replica in hub.replicas() {
        sessions.push(edge.via(&replica).echo(&edge.name).await.must());
        downloads.push(edge.on(&replica).await.begin_download(16 << 20).await.must());
        for caller in edge.via(&replica).both_versions() {
            watches.push(caller.checked(&edge.name).await.must().watch(100_000).await.must());
        }
    }
    let load = edge.load().await;
    stop().await;
    let stopped = Instant::now();

    let sessions = sessions.into_iter().map(async |mut session| {
        let broken = loop {
            if let broken @ Err(_) = session.exchange(100).await {
                break broken;
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        };
        assert_broke_visibly(broken);
        assert!(stopped.elapsed() >= DEADLINE - Duration::from_millis(500), "{:?}", stopped.elapsed());
    });
    // Each is in mid-event for nearly all of the time, so none ends cleanly by luck.
    let watches = watches.into_iter().map(async |watch| watch.finish().await.must());
    let downloads = downloads.into_iter().map(async |(body, pattern)| {
        logged(process, "draining").await;
        pattern.expect_body(body).await.must();
    });
    tokio::join!(join_all(sessions), join_all(watches), join_all(downloads));
    assert!(process.exited(DEADLINE).await.must().success());
    load.assert_none_failed().await;
}

#[tokio::test]
async fn a_replica_hands_its_agent_over_and_keeps_what_is_open() {
    let hub = pinned_hub(2, &[DRAIN_TIMEOUT]).await;
    let (edge, leaving) = (Edge::start(&hub).await, hub.replica(0));
    assert_drains(&hub, &edge, &leaving, async || {
        pin_to(&hub, 1);
        hub.drain(&leaving);
    })
    .await;
}

#[tokio::test]
async fn an_agent_leaves_new_requests_to_its_successor_and_keeps_what_is_open() {
    let hub = Hub::shared().await;
    let edge = Edge::start_with(hub, |spoke| spoke.arg(DRAIN_TIMEOUT)).await;
    let mut successor = None;
    assert_drains(hub, &edge, &edge.spoke.agent, async || {
        successor.insert(edge.add_agent().await).ready().await.must();
        edge.spoke.agent.signal(Signal::TERM);
    })
    .await;
}

/// The replica has written its last byte, and would be free to leave, long before the caller has read it.
#[tokio::test]
async fn a_download_over_a_slow_link_gets_its_last_bytes() {
    const LENGTH: usize = 8 << 20;
    let hub = pinned_hub(1, &[]).await;
    let (edge, replica) = (Edge::start(&hub).await, hub.replica(0));
    let (mut from_hub, mut to_hub) = tokio::io::split(edge.via(&replica).tls(&["h2"]).await.must());
    let (near, far) = tokio::io::duplex(64 << 10);
    let (mut from_caller, mut to_caller) = tokio::io::split(far);
    tokio::spawn(async move { tokio::io::copy(&mut from_caller, &mut to_hub).await });
    tokio::spawn(async move {
        while tokio::io::copy(&mut (&mut from_hub).take(64 << 10), &mut to_caller).await.is_ok_and(|n| n > 0)
        {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        to_caller.shutdown().await
    });
    let mut builder = http2::Builder::new(TokioExecutor::new());
    builder.initial_stream_window_size(2 << 20).initial_connection_window_size(2 << 20);
    let (mut sender, connection) = builder.handshake(TokioIo::new(near)).await.must();
    tokio::spawn(connection);

    let request = Request::get(format!("https://localhost/{}/bytes/slow/{LENGTH}", edge.name));
    let request = request.header("authorization", format!("Bearer {}", edge.user.token));
    let response = sender.send_request(request.body(String::new()).must()).await.must();
    hub.drain(&replica);
    Pattern::new(&edge.name, "slow", LENGTH).expect_body(response.into_body()).await.must();
    assert!(replica.exited(Duration::from_secs(60)).await.must().success());
}
