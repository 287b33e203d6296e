//! The metrics port that all three programs share.

use std::net::SocketAddr;

use serde_json::json;
use spokewire_cli::tools::Tool;
use spokewire_tests::*;
use tokio::io::AsyncWriteExt;

use super::{enforces, modern, profile, witness::s_client, write};

fn request(token: &str, connection: &str) -> String {
    format!(
        "GET /metrics HTTP/1.1\r\nHost: metrics\r\nAuthorization: Bearer {token}\r\nConnection: {connection}\r\n\r\n"
    )
}

/// The status and the body.
async fn scrape(address: SocketAddr, token: &str) -> (String, String) {
    let answer = s_client(address, "-quiet").stdin(request(token, "close")).output().await;
    let (head, body) = answer.stdout.split_once("\r\n\r\n").unwrap_or_else(|| panic!("{answer:?}"));
    (head[9..12].to_owned(), body.to_owned())
}

async fn scraper(cluster: &Cluster) -> User {
    let user = cluster.user("prometheus");
    cluster.allow(&user.name, json!([{"nonResourceURLs": ["/metrics"], "verbs": ["get"]}])).await;
    user
}

#[tokio::test]
async fn metrics_need_the_right_and_show_the_tls_in_force() {
    let Fleet { hub, east, .. } = fleet().await;
    let (manager, replica) = (hub.manager(0), hub.replica(0));
    for (name, component, cluster) in [
        ("manager", &*manager, &hub.cluster),
        ("proxy-server", &replica.component, &hub.cluster),
        ("agent", &east.agent, &east.cluster),
    ] {
        let address = component.metrics.address;
        super::witness::OLD_CLIENT.is_soon(true, address).await;
        for (token, status) in [("", "401"), ("not-a-token", "401"), (&cluster.user("nobody").token, "403")] {
            assert_eq!(scrape(address, token).await.0, status, "{name}");
        }
        let (status, text) = scrape(address, &scraper(cluster).await.token).await;
        assert_eq!(status, "200", "{name}: {text}");
        Run::new(Tool::Promtool.locate().await.must(), "check metrics").stdin(text.clone()).ok().await;
        for (series, label) in [
            ("spokewire_build_info{", format!(r#"component="{name}""#)),
            ("spokewire_tls_profile_info{", profile(&json!({})).hash()),
            (
                "spokewire_tls_handshakes_total{",
                r#"listener="metrics",tls_version="TLSv1.2",outcome="success""#.into(),
            ),
            ("spokewire_certificate_expiry_timestamp_seconds{", "certificate=".into()),
        ] {
            assert!(
                text.lines().any(|line| line.starts_with(series) && line.contains(&label)),
                "{name} lacks {series}{label}"
            );
        }
    }
}

#[tokio::test]
async fn a_scrapers_kept_connection_is_closed_when_the_profile_outlaws_it() {
    let hub = Hub::shared().await;
    let spoke = hub.spoke().start().await;
    let (address, user) = (spoke.agent.metrics.address, scraper(&spoke.cluster).await);
    super::witness::OLD_CLIENT.is_soon(true, address).await;
    let mut kept = s_client(address, "-quiet -tls1_2").spawn();
    let stdin = kept.child.stdin.as_mut().expect("a pipe");
    stdin.write_all(request(&user.token, "keep-alive").as_bytes()).await.must();
    assert_has(kept.line_with("HTTP/1.1").await, "200");

    write(spoke.api(), &modern()).await;
    enforces(hub, &spoke, &modern(), "central+local").await;
    kept.exited(std::time::Duration::from_secs(60)).await;
}
