//! The dashboard's page, in Chromium.
#![allow(clippy::unwrap_used, reason = "helpers here are test code too")]

mod chromium;

use chromium::Browser;
use futures::{StreamExt, TryStreamExt, stream};
use kube::api::{Patch, PatchParams, PostParams};
use serde_json::json;
use spokewire_api::Spoke;
use spokewire_tests::*;

const FIRST_ROW: &str = "#rows .row";

async fn open(hub: &Hub) -> (Running, Browser) {
    let mut dashboard = hub.spokewire("dashboard").spawn();
    let browser = Browser::open(&dashboard.line_with("http://").await).await;
    (dashboard, browser)
}

#[tokio::test]
async fn it_shows_health_traffic_detail_and_a_rotation_as_they_change() {
    let hub = Hub::start().await;
    let (busy, slow) = tokio::join!(hub.spoke().named("busy").start(), hub.spoke().named("slow").start());
    let _load = Load::start(&hub.caller(&hub.admin_of(&[&busy]).await), "/busy/version").await;
    let (dashboard, mut page) = open(&hub).await;
    page.shows("#connected", "2 of 2 connected").await;
    page.shows("#rows [data-name=busy] .latency", " ms").await;
    page.shows("#rows [data-name=busy] .spark polyline", "").await;
    assert_eq!(page.evaluate("location.hash").await.must(), "");

    page.click("#rows [data-name=slow]").await;
    page.shows("#detail", "Intermediate, from central").await;
    page.shows("#detail h3", "slow").await;

    slow.agent.signal(Signal::STOP);
    let modern = json!({"name": "ocm-tls-profile", "namespace": hub.namespace});
    let data = json!({"profileType": "Modern"});
    hub.cluster
        .apply(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": modern, "data": data}))
        .await;
    page.shows("#profile", "Modern").await;
    page.shows("#compliant", "1 of 2").await;
    page.screenshot("rotation").await;
    slow.agent.signal(Signal::CONT);
    page.shows("#compliant", "2 of 2").await;

    slow.agent.kill();
    page.shows(FIRST_ROW, "slowDisconnected").await;
    assert_eq!(page.errors, [json!(null); 0]);
    drop(dashboard);
    page.shows("#notices", "spokewire dashboard has stopped").await;
}

#[tokio::test]
async fn it_searches_sorts_and_scrolls_5000_spokes_and_their_text_stays_text() {
    let hub = Hub::start().await;
    // Its statuses would replace the one that is written here.
    hub.manager(0).kill();
    let spokes = &hub.spokes();
    let create = stream::iter(1..=5000).map(|number| async move {
        let mut spoke = Spoke::new(&format!("store-{number}"), Default::default());
        spoke.metadata.labels = Some([("region".to_owned(), format!("r{}", number % 10))].into());
        spokes.create(&PostParams::default(), &spoke).await.map(drop)
    });
    create.buffer_unordered(16).try_collect::<()>().await.must();
    let markup = "<b id=injected>bold</b>";
    let condition = json!({
        "type": "Registered", "status": "False", "reason": "Odd", "message": markup,
        "lastTransitionTime": "2020-01-01T00:00:00Z",
    });
    let status = json!({"kubernetesVersion": markup, "refusedServices": [markup], "conditions": [condition]});
    spokes
        .patch_status("store-4242", &PatchParams::default(), &Patch::Merge(json!({"status": status})))
        .await
        .must();

    let (_dashboard, mut page) = open(&hub).await;
    page.shows("#connected", "0 of 5,000").await;
    page.evaluate("scroller.scrollTop = scroller.scrollHeight").await.must();
    page.shows("#rows .row:last-child", "store-5000").await;
    assert!(page.evaluate("rows.children.length").await.must().as_u64().unwrap() < 60);
    page.screenshot("5000").await;
    page.click("#headings .name button").await;
    page.shows(FIRST_ROW, "store-1Pending").await;
    page.click("#headings .name button").await;
    page.shows(FIRST_ROW, "store-5000").await;

    page.search("REGION=r2").await;
    page.shows("#filters button", "All500").await;
    page.search("nothing-like-it").await;
    page.shows("#empty", "No spoke matches").await;
    page.search("r2 4242").await;
    page.shows(FIRST_ROW, markup).await;
    page.click(FIRST_ROW).await;
    page.shows("#detail .condition", markup).await;
    page.shows("#detail .chips", markup).await;
    assert_eq!(page.evaluate("document.querySelectorAll('#injected').length").await.must(), 0);
    assert_eq!(page.errors, [json!(null); 0]);
}
