//! Any replica serves any spoke, however many there are on either side.

use std::time::{Duration, Instant};

use futures::future::join_all;
use http::Request;
use k8s_openapi::api::core::v1::Secret;
use spokewire_api::{enrollment::Enrollment, spoke::CONNECTED};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::*;
use crate::access::konnectivity;

const HELD: &str = "spokewire_replica_spokes";

#[tokio::test]
async fn three_replicas_serve_a_spoke_that_is_pinned_to_one() {
    let hub = pinned_hub(3, &[]).await;
    let edge = Edge::start(&hub).await;
    for (index, replica) in hub.replicas().iter().enumerate() {
        assert_eq!(sum_of(replica, HELD).await.must(), if index == 0 { 1.0 } else { 0.0 });
        edge.assert_served(&edge.via(replica)).await;

        let metrics = plain_metrics(replica, &format!("/metrics/spokes/{}", edge.name)).await.must();
        assert_has(metrics, "spokewire_agent_tunnels{");

        // The origin speaks TLS, so it answers anything else with an alert.
        let mut tcp = konnectivity::client(&hub, index).await.tls(&["http/1.1"]).await.must();
        let connect = format!("CONNECT {}:443 HTTP/1.1\r\nHost: x\r\n\r\nnot TLS", edge.name);
        tcp.write_all(connect.as_bytes()).await.must();
        let mut answer = Vec::new();
        let _ = tcp.read_to_end(&mut answer).await;
        let answer = String::from_utf8_lossy(&answer);
        assert!(answer.starts_with("HTTP/1.1 200") && answer.contains("\r\n\r\n\x15\x03"), "{answer:?}");
    }
}

#[tokio::test]
async fn a_killed_replica_costs_only_what_was_in_flight() {
    let hub = pinned_hub(3, &[]).await;
    let (edge, survivor) = (Edge::start(&hub).await, hub.replica(2));
    let (mut outages, caller) = (Vec::new(), edge.via(&survivor));
    for doomed in [0, 1] {
        let (mut downloads, mut watches) = (Vec::new(), Vec::new());
        for caller in caller.both_versions() {
            let connect = async || caller.checked(&edge.name).await.must();
            downloads.push(connect().await.begin_download(1 << 30).await.must());
            watches.push(connect().await.watch(100_000).await.must());
        }
        let (read, write) = (unique("read"), unique("write"));
        let hang = |method: &str, name: &str| {
            let request = Request::builder().method(method).uri(edge.spoke.path(&format!("/hang/{name}")));
            let caller = caller.clone();
            tokio::spawn(async move { caller.try_send(request.body("")?).await })
        };
        let (reading, writing) = (hang("GET", &read), hang("DELETE", &write));
        edge.origin_serves(6).await;

        pin_to(&hub, doomed + 1);
        hub.replica(doomed).kill();
        let killed = Instant::now();
        assert_has(writing.await.must().must().refusal(502), "may or may not have taken effect");
        edge.on(&survivor).await.write(100).await.must();
        outages.push(killed.elapsed());

        for (body, pattern) in downloads {
            assert_broke_visibly(pattern.expect_body(body).await);
        }
        for watch in watches {
            assert_broke_visibly(watch.finish().await);
        }
        eventually("the read is repeated", async || {
            ensure!(edge.origin.arrivals(&read) == 2);
            Ok(())
        })
        .await;
        assert_eq!(edge.origin.arrivals(&write), 1);
        reading.abort();
        edge.origin_serves(0).await;
    }
    // The better of the two, since a busy machine may add to either.
    assert!(outages.iter().any(|outage| *outage < Duration::from_secs(2)), "{outages:?}");
}

#[tokio::test]
async fn tunnels_spread_when_the_hub_grows_and_return_when_it_shrinks() {
    let hub = pinned_hub(1, &[]).await;
    let edges = join_all((0..5).map(|_| Edge::start(&hub))).await;
    let identities = || {
        join_all(edges.iter().map(async |edge| {
            let secret = edge.spoke.api::<Secret>().get("spokewire-agent-identity").await.must();
            (edge.spoke.agent.pid(), secret.metadata.resource_version)
        }))
    };
    let (before, loads) = (identities().await, join_all(edges[..2].iter().map(Edge::load)).await);

    let added = join_all([hub.add_replica(&[]), hub.add_replica(&[])]).await;
    hub.tunnel.remove(hub.replica(0).ports.tunnel.address);
    reaches(&hub.replica(0), HELD, ..=3.0).await;

    pin_to(&hub, 0);
    added.iter().for_each(|replica| hub.drain(replica));
    for replica in added {
        assert!(replica.exited(Duration::from_secs(60)).await.must().success());
    }
    reaches(&hub.replica(0), HELD, 5.0..).await;
    join_all(loads.into_iter().map(Load::assert_none_failed)).await;
    assert_eq!(identities().await, before);
}

#[tokio::test]
async fn agents_that_start_together_share_one_identity_and_stand_in_for_each_other() {
    let (hub, origin) = (Hub::shared().await, Origin::start("crowd"));
    let (spoke, args) = (origin.behind(hub).install().await, origin.upstream.agent_args());
    let args = args.each_ref().map(String::as_str);
    let agents = join_all([(); 3].map(|()| spoke.add_agent(&args))).await;
    join_all(agents.iter().map(async |agent| agent.ready().await.must())).await;
    hub.connected(&spoke.name).await;
    let connected = hub.spokes().get(&spoke.name).await.must();
    assert_eq!(Enrollment::of(&connected).unwrap().keys.len(), 1);

    let user = hub.cluster.user("caller");
    hub.allow(&user, &[&spoke.name]).await;
    let load = Load::start(&hub.caller(&user), &spoke.path("/version")).await;
    assert!(agents[0].stop().await.must().success());
    load.assert_none_failed().await;
    agents[1].kill();
    hub.caller(&user).get(&spoke.path("/version")).await.with_status(200).must();

    // The end of older sessions has not marked the spoke as down.
    hub.edit_spoke(&spoke.name, json!({"logLevel": "warn"})).await;
    let later = eventually("the manager has looked again", async || {
        let later = hub.spokes().get(&spoke.name).await?;
        ensure!(later.status.as_ref().and_then(|it| it.observed_generation) == later.metadata.generation);
        Ok(later)
    })
    .await;
    let since =
        |spoke: &spokewire_api::Spoke| spoke.condition(CONNECTED).unwrap().last_transition_time.clone();
    assert!(later.is(CONNECTED) && since(&later) == since(&connected));
}
