//! Callers with a client certificate of the hub cluster.

use serde_json::json;
use spokewire_tests::*;

use super::{get_with, seen_as};

#[tokio::test]
async fn the_hubs_administrator_needs_no_token() {
    let Fleet { hub, east, .. } = fleet().await;
    let server = format!("https://{}/{}", hub.gateway.address, east.name);
    let kubectl =
        hub.cluster.kubectl(&format!("auth whoami -o json --server {server} --certificate-authority"));
    let seen = kubectl.arg(scratch_file("ca.crt", &hub.gateway_ca)).json().await;
    let groups = ["cluster:hub:system:masters", "cluster:hub:system:authenticated", "system:authenticated"];
    assert_eq!(seen["status"]["userInfo"], json!({"username": "cluster:hub:admin", "groups": groups}));
}

#[tokio::test]
async fn a_certificate_has_only_its_subjects_rights_and_only_the_hub_cluster_can_sign_one() {
    let Fleet { hub, east, admin, .. } = fleet().await;
    let (prefix, version) = (east.path(""), east.path("/version"));
    let nobody = hub.anonymous().certificate(&hub.cluster.authority.client("nobody", "staff").must());
    assert_has(nobody.get(&version).await.refusal(403), "user \"nobody\"");
    nobody.token(&admin.token).get(&version).await.refusal(403);

    let foreign =
        hub.anonymous().certificate(&east.cluster.authority.client("admin", "system:masters").must());
    assert_has(foreign.get(&version).await.refusal(401), "client certificate");
    let seen = seen_as(&foreign.token(&admin.token), &prefix).await;
    assert_eq!(seen["username"], format!("cluster:hub:{}", admin.name));
}

#[tokio::test]
async fn a_page_of_another_origin_cannot_use_the_browsers_certificate() {
    let Fleet { hub, east, admin, .. } = fleet().await;
    let browser =
        hub.anonymous().certificate(&hub.cluster.authority.client("admin", "system:masters").must());
    let (version, port) = (east.path("/version"), hub.gateway.address.port());
    for caller in browser.both_versions() {
        let own = format!("https://localhost:{port}");
        get_with(&caller, &version, &[("origin", &own)]).await.with_status(200).must();
        for origin in
            ["https://elsewhere.test", "null", "https://localhost", &format!("http://localhost:{port}")]
        {
            assert_has(get_with(&caller, &version, &[("origin", origin)]).await.refusal(403), "origin");
        }
        let other_spoke = format!("https://west.fleet.test:{port}");
        get_with(&caller.host("east.fleet.test"), "/version", &[("origin", &other_spoke)]).await.refusal(403);
    }
    // No page can make a browser send a token.
    let origin = [("origin", "https://elsewhere.test")];
    get_with(&hub.caller(admin), &version, &origin).await.with_status(200).must();
}
