//! Links and control planes that fail.

use std::time::Duration;

use futures::future::join_all;
use spokewire_proto::http2::SILENCE_LIMIT;
use tokio::time::timeout;

use super::*;

#[tokio::test]
async fn a_write_waits_out_a_gap_between_tunnels_and_arrives_once() {
    let hub = pinned_hub(2, &[]).await;
    let (edge, replicas) = (Edge::start(&hub).await, hub.replicas());
    let mut callers = join_all(replicas.iter().map(|replica| edge.on(replica))).await;
    edge.spoke.agent.signal(Signal::STOP);
    hub.tunnel.cut();
    join_all(replicas.iter().map(|replica| reaches(replica, "spokewire_spoke_connected", ..1.0))).await;
    let writes = join_all(callers.iter_mut().map(async |caller| caller.write(100_000).await.must()));
    tokio::join!(writes, async {
        join_all(replicas.iter().map(|replica| reaches(replica, "spokewire_spoke_open_streams", 1.0..)))
            .await;
        edge.spoke.agent.signal(Signal::CONT);
    });
    assert_eq!(edge.origin.bad_writes(), [""; 0]);
}

#[tokio::test]
async fn a_dead_link_is_noticed_at_both_ends_and_a_quiet_one_stays() {
    let hub = pinned_hub(2, &[]).await;
    let (dead, forwarder) = (Edge::start(&hub).await, hub.replica(1));
    let watch = dead.on(&forwarder).await.watch(100_000).await.must();
    hub.tunnel.black_hole();
    hub.tunnel.restore();

    let noticed = timeout(Duration::from_secs(30), async {
        assert_broke_visibly(watch.finish().await);
        logged(&dead.spoke.agent, "nothing arrived").await;
    });
    let stays = async {
        let quiet = Edge::start(&hub).await;
        hub.tunnel.point_to(&[]);
        let mut caller = quiet.on(&forwarder).await;
        let waited = timeout(SILENCE_LIMIT + Duration::from_secs(2), caller.open("/hang/quiet")).await;
        assert!(waited.is_err(), "{waited:?}");
        caller.download(100).await.must();
        assert_eq!(quiet.origin.arrivals("quiet"), 1);
    };
    tokio::join!(noticed, stays).0.must();

    dead.origin_serves(0).await;
    assert_eq!(dead.spoke.agent.probe("/readyz").await.must().0, 503);
    for replica in hub.replicas() {
        let (caller, path) = (dead.via(&replica), dead.spoke.path("/version"));
        eventually("requests fail fast", async || {
            assert_has(
                timeout(Duration::from_millis(500), caller.get(&path)).await?.refusal(503),
                "no tunnel",
            );
            Ok(())
        })
        .await;
    }
}

#[tokio::test]
async fn without_its_api_server_and_manager_the_hub_keeps_its_tunnels_and_admits_no_stranger() {
    let hub = pinned_hub(2, &[]).await;
    let (edge, forwarder) = (Edge::start(&hub).await, hub.replica(1));
    let (newcomer, path) = (hub.cluster.user("newcomer"), edge.spoke.path("/version"));
    hub.allow(&newcomer, &[&edge.name]).await;
    let mut session = edge.via(&forwarder).echo(&edge.name).await.must();
    let mut watch = edge.on(&forwarder).await.watch(100_000).await.must();

    hub.manager(0).kill();
    edge.assert_served(&edge.via(&forwarder)).await;
    hub.cluster.process.kill();
    let seen = edge.origin.upstream.requests().len();
    assert_has(hub.caller(&newcomer).get(&path).await.refusal(503), "could not be checked");
    assert_eq!(edge.origin.upstream.requests().len(), seen);
    eventually("what was known of a caller has expired", async || {
        edge.caller.try_get(&path).await?.with_status(503)
    })
    .await;
    session.exchange(100_000).await.must();
    assert!(watch.advance().await.must());

    // A restarted agent gets in at the other replica, and the first learns of it.
    pin_to(&hub, 1);
    edge.spoke.agent.kill();
    reaches(&hub.replica(0), "spokewire_spoke_connected", ..1.0).await;
    edge.spoke.agent.restart().await.must();
    reaches(&hub.replica(0), "spokewire_spoke_connected", 1.0..).await;

    hub.cluster.process.start().must();
    let caller = hub.caller(&newcomer).via(hub.replica(0).ports.gateway.address);
    eventually("callers are checked again", async || caller.try_get(&path).await?.with_status(200)).await;
}

#[tokio::test]
async fn the_api_servers_random_goaway_fails_and_repeats_no_write() {
    let highest_chance = ["--goaway-chance=0.02".to_owned()];
    let (hub, cluster) = tokio::join!(Hub::shared(), Cluster::start("fickle", &highest_chance));
    let spoke = hub.spoke().on(&cluster).start().await;
    let (caller, path) =
        (hub.caller(&hub.admin_of(&[&spoke]).await), spoke.path("/api/v1/namespaces/default/configmaps"));
    // A write that came twice would get a 409.
    join_all((0..4).map(async |_| {
        let mut connection = caller.connect().await.must();
        for _ in 0..75 {
            let body = json!({"metadata": {"name": unique("write")}}).to_string();
            let request = http::Request::post(&path).header("content-type", "application/json");
            let response =
                connection.open(request.body(http_body_util::Full::from(body)).must()).await.must();
            Reply::read(response).await.must().with_status(201).must();
        }
    }))
    .await;
}
