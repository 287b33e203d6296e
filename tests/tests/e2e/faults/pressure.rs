//! Callers that stop reading, and callers that give up.

use std::{future::poll_fn, time::Duration};

use bytes::Bytes;
use futures::future::join_all;
use h2::{
    RecvStream, SendStream,
    client::{ResponseFuture, SendRequest},
};
use http::{Method, Request};
use tokio::time::timeout;

use super::*;

const BUDGET_MIB: usize = 40;
/// A stream that has taken nothing for this long is held up.
const FULL: Duration = Duration::from_millis(300);
const CONNECTS: &str = "spokewire_spoke_connects_total";
const RESETS: &str = "spokewire_stalled_stream_resets_total";

/// An HTTP/2 connection whose streams take hardly anything until they are read.
#[derive(Clone)]
struct Narrow {
    streams: SendRequest<Bytes>,
    prefix: String,
    authorization: String,
}

impl Narrow {
    async fn connect(edge: &Edge, replica: &ProxyServer) -> Self {
        let mut builder = h2::client::Builder::new();
        builder.initial_window_size(1024).initial_connection_window_size(1 << 30);
        builder.max_local_error_reset_streams(None);
        let (streams, connection) =
            builder.handshake(edge.via(replica).tls(&["h2"]).await.must()).await.must();
        tokio::spawn(connection);
        let (prefix, authorization) =
            (format!("https://localhost/{}", edge.name), format!("Bearer {}", edge.user.token));
        Self { streams, prefix, authorization }
    }

    async fn send(&self, method: Method, path: &str) -> (ResponseFuture, SendStream<Bytes>) {
        let request = Request::builder().method(&method).uri(format!("{}{path}", self.prefix));
        let request = request.header("authorization", &self.authorization).body(()).must();
        self.streams.clone().ready().await.must().send_request(request, method == Method::GET).must()
    }

    /// The unread body.
    async fn get(&self, path: &str) -> Result<RecvStream> {
        let response = self.send(Method::GET, path).await.0.await?;
        ensure!(response.status() == 200, "{response:?}");
        Ok(response.into_body())
    }
}

#[tokio::test]
async fn two_thousand_stalled_downloads_stay_within_the_budget_and_cost_no_other_spoke() {
    let hub = pinned_hub(2, &[&format!("--buffer-budget-mib={BUDGET_MIB}")]).await;
    let ((hog, bystander), replicas) = (tokio::join!(Edge::start(&hub), Edge::start(&hub)), hub.replicas());
    let processes = [&replicas[0].component, &replicas[1].component, &hog.spoke.agent];
    let measure = || join_all(processes.map(async |process| Footprint::of(process).await.must()));
    // These have been stalled the longest, on a link that the two spokes share and on one that they do not.
    let mut paused = Vec::new();
    for replica in &replicas {
        paused.push(bystander.on(replica).await.begin_download(8 << 20).await.must());
    }
    let (before, load) = (measure().await, bystander.load().await);

    let mut stalled = Vec::new();
    for replica in replicas.iter().cycle().take(20) {
        let narrow = Narrow::connect(&hog, replica).await;
        let downloads = join_all((0..100).map(|_| narrow.get("/bytes/large/600000"))).await;
        // One may be reset before its headers have been passed on.
        stalled.extend(downloads.into_iter().flatten());
    }
    assert!(stalled.len() > 1900, "{}", stalled.len());
    for replica in &replicas {
        reaches(replica, RESETS, 1.0..).await;
        reaches(replica, "spokewire_buffered_bytes", ..=(BUDGET_MIB << 20) as f64).await;
    }
    let during = measure().await;
    // The agent's memory follows its connections to the API server, one for each download.
    let allowances = [3 * BUDGET_MIB, 3 * BUDGET_MIB, 64 + during[2].descriptors / 4];
    for ((before, during), allowance) in before.iter().zip(during).zip(allowances) {
        assert!(during.memory_mib <= before.memory_mib + allowance, "from {before} to {during}");
    }
    for (body, pattern) in paused {
        pattern.expect_body(body).await.must();
    }
    hog.on(&replicas[1]).await.download(100_000).await.must();
    load.assert_none_failed().await;

    drop(stalled);
    hog.origin_serves(0).await;
    join_all(replicas.iter().map(|replica| reaches(replica, "spokewire_buffered_bytes", ..1.0))).await;
    assert_eq!(sum_of(&replicas[0], CONNECTS).await.must(), 2.0);
}

#[tokio::test]
async fn a_stalled_stream_of_tiny_writes_leaves_the_tunnel_up() {
    let hub = pinned_hub(2, &[]).await;
    let edge = Edge::start(&hub).await;
    for replica in hub.replicas().iter().rev() {
        let mut drip = Narrow::connect(&edge, replica).await.get("/drip").await.must();
        // Each byte is a frame. h2's default allows about a hundred of those, and hyper's some thousands.
        reaches(replica, "spokewire_buffered_bytes", 15_000.0..).await;
        edge.on(replica).await.download(100_000).await.must();
        let mut read = 0;
        while read < 15_000 {
            let chunk = drip.data().await.unwrap().must();
            drip.flow_control().release_capacity(chunk.len()).must();
            read += chunk.len();
        }
        drop(drip);
        reaches(replica, "spokewire_buffered_bytes", ..1.0).await;
        edge.origin_serves(0).await;
    }
    assert_eq!(sum_of(&hub.replica(0), CONNECTS).await.must(), 1.0);
}

#[tokio::test]
async fn uploads_that_the_server_does_not_read_hold_up_nothing_and_end_with_their_caller() {
    let hub = Hub::shared().await;
    let edge = Edge::start(hub).await;
    edge.warm_up(hub).await;
    let before = Footprint::of(&edge.spoke.agent).await.must();
    let mut uploads = Vec::new();
    for replica in hub.replicas() {
        let narrow = Narrow::connect(&edge, &replica).await;
        for _ in 0..5 {
            let (response, mut upload) = narrow.send(Method::POST, "/stall").await;
            upload.reserve_capacity(1);
            // Until every buffer on the way is full.
            while let Ok(room) = timeout(FULL, poll_fn(|cx| upload.poll_capacity(cx))).await {
                room.unwrap().must();
                upload.send_data(vec![0; 1 << 20].into(), false).must();
                upload.reserve_capacity(1);
            }
            uploads.push((response, upload));
        }
        drop(narrow.get("/version").await.must());
        edge.on(&replica).await.write(1 << 20).await.must();
    }
    edge.origin_serves(10).await;
    drop(uploads);
    before.regained_by(&edge.spoke.agent).await;
}

#[tokio::test]
async fn a_hundred_thousand_cancelled_requests_leave_the_tunnel_up_and_nothing_behind() {
    const BATCH: usize = 400;
    let hub = pinned_hub(2, &[]).await;
    let (edge, replicas) = (Edge::start(&hub).await, hub.replicas());
    let processes = [&replicas[0].component, &replicas[1].component, &edge.spoke.agent];
    edge.warm_up(&hub).await;
    let before = join_all(processes.map(async |process| Footprint::of(process).await.must())).await;
    let mut session = edge.via(&replicas[1]).echo(&edge.name).await.must();
    let connections = join_all(replicas.iter().map(|replica| Narrow::connect(&edge, replica))).await;

    for (round, narrow) in connections.iter().cycle().take(100_000 / BATCH).enumerate() {
        // Each that reaches the origin costs a handshake, so most are cancelled on their way to the agent.
        let (mut upload, hanging) =
            (narrow.send(Method::POST, "/hang/up").await, narrow.send(Method::GET, "/hang/x").await);
        upload.1.send_data(vec![0; 20_000].into(), false).must();
        let download = narrow.get("/bytes/large/1000000").await.must();
        let mut early = Vec::new();
        for _ in 3..BATCH {
            early.push(narrow.send(Method::GET, "/api/v1/namespaces/n/services/s/proxy-service/").await);
        }
        // From before the gateway has read them to after the agent has refused them.
        for _ in 0..round % 7 {
            tokio::task::yield_now().await;
        }
        if round % 7 == 6 {
            let _ = (&mut early[0].0).await;
        }
        drop((upload, hanging, download, early));
    }

    session.exchange(100).await.must();
    drop((session, connections));
    edge.origin_serves(0).await;
    assert_eq!(sum_of(&replicas[0], CONNECTS).await.must(), 1.0);
    // They did cross the tunnel, and far more of them than h2 allows by default.
    reaches(&edge.spoke.agent, "spokewire_agent_upstream_errors_total", 5000.0..).await;
    join_all(before.into_iter().zip(processes).map(|(before, process)| before.regained_by(process))).await;
}
