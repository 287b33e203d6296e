//! What a real Prometheus sees, and the alerts, dashboard and documentation that are built on it.

mod catalogue;
mod prometheus;
mod queries;

use std::time::Duration;

use anyhow::ensure;
use k8s_openapi::api::core::v1::Secret;
use prometheus::Prometheus;
use serde_json::json;
use spokewire_api::names::METRICS_TLS_SECRET;
use spokewire_cli::tools::Tool;
use spokewire_tests::*;

/// What the chart and the manager give Prometheus.
struct Access {
    token: String,
    ca_pem: String,
    namespace: String,
}

impl Access {
    async fn of(hub: &Hub) -> Self {
        let secret = hub.api::<Secret>().get(METRICS_TLS_SECRET).await.must();
        Self {
            token: hub.cluster.account_token(&hub.namespace, "spokewire-metrics").await.must(),
            ca_pem: String::from_utf8(secret.data.unwrap_or_default()["ca.crt"].0.clone()).must(),
            namespace: hub.namespace.clone(),
        }
    }

    fn host(&self, component: &str) -> String {
        format!("spokewire-{component}-metrics.{}.svc", self.namespace)
    }

    fn caller(&self, replica: &ProxyServer) -> Caller {
        Caller::new(replica.metrics.address, &self.ca_pem).host(&self.host("proxy-server")).token(&self.token)
    }
}

async fn promtool(args: &str) -> Run {
    world().await;
    Run::new(Tool::Promtool.locate().await.must(), args)
}

#[tokio::test]
async fn the_alerts_fire_when_they_should() {
    let cases = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/e2e/monitoring/alerts.test.yaml");
    promtool("test rules").await.arg(cases).ok().await;
    for rule in queries::rules() {
        let alert = rule["alert"].as_str().expect("a name");
        assert_has(include_str!("monitoring/alerts.test.yaml"), alert);
        assert_has(catalogue::DOCUMENT, format!("| `{alert}` |"));
    }
}

#[tokio::test]
async fn prometheus_sees_the_hub_and_every_spoke() {
    let hub =
        Hub::builder().values(json!({"monitoring": {"perSpokeHistograms": true}})).replicas(2).start().await;
    let (one, two) = tokio::join!(hub.spoke().named("one").install(), hub.spoke().named("two").install());
    for spoke in [&one, &two] {
        spoke.agent.restart().await.must();
        hub.install.spoke_is(&spoke.name, spokewire_api::spoke::CONNECTED, true).await.must();
    }
    hub.install.register("absent", json!({})).await.must();
    hub.install.register("paused", json!({"suspended": true})).await.must();
    let admin = hub.admin_of(&[&one, &two]).await;
    let prometheus = Prometheus::start(&hub).await;
    prometheus.sees("sum(up)", 5.0).await;
    prometheus.sees(r#"count(spokewire_up{component="agent",spoke=~"one|two"})"#, 2.0).await;
    prometheus.sees(r#"sum(spokewire_spoke_connected{spoke=~"one|two"})"#, 4.0).await;
    prometheus.sees(r#"count(spokewire_spoke_connected{spoke="absent"} == 0)"#, 2.0).await;
    prometheus
        .sees("sum(spokewire_spoke_tls_profile_converged * spokewire_spoke_settings_applied)", 4.0)
        .await;
    prometheus.sees(r#"count(ALERTS{alertname="SpokewireSpokeDown"})"#, 1.0).await;

    // Through both replicas, so that half of it is forwarded.
    let review = json!({"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"});
    let mut received = 0;
    for replica in hub.replicas() {
        let caller = hub.caller(&admin).via(replica.ports.gateway.address);
        for path in ["/one/version", "/one/api", "/one/api/v1/namespaces/nowhere"] {
            received += caller.get(path).await.body.len();
        }
        received +=
            caller.post("/one/apis/authentication.k8s.io/v1/selfsubjectreviews", &review).await.body.len();
    }
    for (query, expected) in [
        (r#"sum(spokewire_spoke_requests_total{spoke="one",class="2xx"})"#, 6),
        (r#"sum(spokewire_spoke_requests_total{spoke="one",class="4xx"})"#, 2),
        (r#"sum(spokewire_spoke_requests_total{spoke!="one"})"#, 0),
        (r#"sum(spokewire_spoke_request_duration_seconds_count{spoke="one"})"#, 8),
        (r#"sum(spokewire_agent_upstream_requests_total{spoke="one"})"#, 8),
        (r#"sum(spokewire_spoke_received_bytes_total{spoke="one"})"#, received),
        (r#"sum(spokewire_spoke_sent_bytes_total{spoke="one"})"#, 2 * review.to_string().len()),
        (r#"sum(spokewire_spoke_connects_total{spoke="one"})"#, 1),
        ("sum(spokewire_spoke_open_streams)", 0),
    ] {
        prometheus.sees(query, expected as f64).await;
    }
    let per_spoke =
        r#"count by (instance) ({component="proxy-server",spoke="one",__name__!~".*_duration_.*"})"#;
    prometheus.sees(&format!("max({per_spoke}) <= bool 15"), 1.0).await;

    // Some series appear only once something has gone wrong.
    hub.anonymous().get("/one/version").await.refusal(401);
    hub.edit_spoke("two", json!({"exposedServices": [{"namespace": "not", "service": "allowed"}]})).await;
    eventually("the agent refuses a request", async || {
        hub.caller(&admin).try_get("/two/api/v1/namespaces/not/services/allowed/proxy-service/").await?;
        ensure!(!prometheus.query("spokewire_agent_upstream_errors_total").await?.is_empty());
        Ok(())
    })
    .await;
    let load = Load::start(&hub.caller(&admin), "/two/version").await;
    for query in queries::of_dashboard().into_iter().chain(queries::selectors_of_alerts()) {
        prometheus.has_data(&query).await;
    }
    load.assert_none_failed().await;
    catalogue::assert_documented(&prometheus).await;

    hub.spokes().delete("one", &Default::default()).await.must();
    prometheus.sees(r#"absent({spoke="one"})"#, 1.0).await;
}

#[tokio::test]
async fn a_frozen_agent_delays_only_its_own_scrape() {
    let Fleet { hub, east, .. } = fleet().await;
    let frozen = hub.spoke().start().await;
    let scraper = Access::of(hub).await.caller(&hub.replica(0));
    let path = |spoke: &TestSpoke| format!("/metrics/spokes/{}", spoke.name);
    frozen.agent.signal(Signal::STOP);

    let (mut connection, mut stuck) =
        (scraper.connect().await.must(), Box::pin(async { scraper.get(&path(&frozen)).await }));
    assert!(tokio::time::timeout(Duration::from_millis(100), &mut stuck).await.is_err());
    for path in [path(east), "/metrics".to_owned()] {
        let text = tokio::select! {
            reply = connection.get(&path) => reply.must().with_status(200).must().text(),
            early = &mut stuck => panic!("{path} waited for the frozen agent, which got {early:?}"),
        };
        promtool("check metrics").await.stdin(text).ok().await;
    }
    assert_eq!(stuck.await.status, 504);
    assert_eq!(scraper.get("/metrics/spokes/no-such-spoke").await.status, 404);
    let stranger = scraper.token(&hub.cluster.user("stranger").token);
    for path in ["/metrics/spokes", &path(east)] {
        assert_eq!(stranger.get(path).await.status, 403);
    }
}

#[tokio::test]
async fn an_agent_without_its_hub_is_healthy_and_says_what_it_waits_for() {
    let hub = Hub::builder().values(json!({"monitoring": {"plainHttp": true}})).start().await;
    let (spoke, replica) = (hub.spoke().start().await, hub.replica(0));
    let scrape = async || {
        let url = format!("http://{}/metrics", replica.metrics);
        Run::new("curl", "--silent --fail --compressed --noproxy *").arg(url).ok().await
    };
    let connected = |text: String| {
        let mut lines = text.lines().filter(|line| line.starts_with("spokewire_spoke_connected{"));
        lines.find(|line| line.contains(&spoke.name)).and_then(|line| line.chars().last())
    };
    assert_eq!(connected(scrape().await), Some('1'));

    replica.kill();
    eventually("the agent is not ready", async || {
        let answer = spoke.agent.probe("/readyz").await?;
        ensure!(answer.0 == 503 && answer.1.contains("a tunnel to the hub"), "{answer:?}");
        Ok(())
    })
    .await;
    assert_eq!(spoke.agent.probe("/healthz").await.must().0, 200);

    spoke.agent.kill();
    replica.restart().await.must();
    assert_eq!(connected(scrape().await), Some('0'), "a replica that never saw the spoke");
}
