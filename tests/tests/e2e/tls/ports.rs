//! Every port follows every change, and traffic does not notice.

use std::time::{Duration, Instant};

use futures::future::join_all;
use http_body_util::BodyExt;
use serde_json::{Value, json};
use spokewire_tests::*;

use super::{
    enforces, modern,
    witness::{Client, TlsPort, ports},
    write,
};

const TLS13: [Client; 3] = [
    Client::Tls13("TLS_AES_128_GCM_SHA256"),
    Client::Tls13("TLS_AES_256_GCM_SHA384"),
    Client::Tls13("TLS_CHACHA20_POLY1305_SHA256"),
];
const RSA: [Client; 3] = [
    Client::Tls12("ECDHE-RSA-AES128-GCM-SHA256"),
    Client::Tls12("ECDHE-RSA-AES256-GCM-SHA384"),
    Client::Tls12("ECDHE-RSA-CHACHA20-POLY1305"),
];
const ECDSA: [Client; 3] = [
    Client::Tls12("ECDHE-ECDSA-AES128-GCM-SHA256"),
    Client::Tls12("ECDHE-ECDSA-AES256-GCM-SHA384"),
    Client::Tls12("ECDHE-ECDSA-CHACHA20-POLY1305"),
];
const GROUPS: [Client; 4] =
    [Client::Group("X25519"), Client::Group("P-256"), Client::Group("P-384"), Client::PostQuantum];
const NEVER: [Client; 3] =
    [Client::Tls11, Client::Tls12("ECDHE-RSA-AES128-SHA:AES128-GCM-SHA256"), Client::Group("P-521")];

/// Each profile, with the clients that it accepts.
fn rotation() -> Vec<(Value, Vec<Client>)> {
    let rsa_only = "TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256,TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384";
    vec![
        (modern(), [&TLS13[..], &GROUPS].concat()),
        (json!({"cipherSuites": "TLS_CHACHA20_POLY1305_SHA256"}), [&TLS13[2..], &GROUPS].concat()),
        (
            json!({"cipherSuites": rsa_only, "groups": "P-384"}),
            [&TLS13[..], &RSA[..2], &GROUPS[2..3]].concat(),
        ),
        (json!({"groups": "X25519MLKEM768"}), vec![Client::PostQuantum]),
        (json!({"profileType": "Old"}), [&TLS13[..], &RSA, &ECDSA, &GROUPS].concat()),
    ]
}

fn accepts(port: &TlsPort, accepted: &[Client], client: Client) -> bool {
    accepted.contains(&client) && !(port.always_tls13 && matches!(client, Client::Tls12(_)))
}

#[tokio::test]
async fn every_port_follows_each_profile_and_no_request_fails() {
    let hub = Hub::builder().values(json!({"konnectivity": {"enabled": true}})).replicas(2).start().await;
    let spoke = hub.spoke().start().await;
    let caller = hub.caller(&hub.admin_of(&[&spoke]).await);
    let load = Load::start(&caller, &spoke.path("/version")).await;
    let watch = spoke.path(&format!("/api/v1/namespaces/{}/configmaps?watch=true", spoke.namespace));
    let mut watch = caller.open(http::Request::get(watch).body("").must()).await.must().into_body();

    let (ports, clients) = (ports(&hub, &spoke), [&TLS13[..], &RSA, &ECDSA, &GROUPS, &NEVER].concat());
    let mut before = rotation().pop().expect("a profile").1;
    for (data, accepted) in rotation() {
        write(hub.api(), &data).await;
        let changes = ports.iter().filter_map(|port| {
            let changed = clients
                .iter()
                .find(|client| accepts(port, &before, **client) != accepts(port, &accepted, **client))?;
            Some(changed.is_soon(accepts(port, &accepted, *changed), port.address))
        });
        join_all(changes).await;

        for port in &ports {
            for &client in &clients {
                let seen = client.is_accepted(port.address).await.must();
                assert_eq!(
                    seen,
                    accepts(port, &accepted, client),
                    "{client:?} at the {} port under {data}",
                    port.name
                );
            }
        }
        enforces(&hub, &spoke, &data, "central").await;
        load.flowing().await;
        before = accepted;
    }

    let mut delays = Vec::new();
    for post_quantum in [false, true, false, true, false] {
        let written = Instant::now();
        write(hub.api(), &json!({"groups": if post_quantum { "" } else { "X25519" }})).await;
        join_all(ports.map(|port| Client::PostQuantum.is_soon(post_quantum, port.address))).await;
        delays.push(written.elapsed());
    }
    // The median, since a busy machine can hold up any one change.
    delays.sort();
    assert!(delays[delays.len() / 2] < Duration::from_secs(2), "{delays:?}");
    load.assert_none_failed().await;

    // The watch began on a tunnel that was outlawed long ago. It goes on, or was ended in good order.
    write(spoke.api(), &json!({})).await;
    let frame = tokio::time::timeout(Duration::from_secs(60), watch.frame()).await.must();
    if let Some(event) =
        frame.and_then(|frame| frame.must().into_data().ok()).filter(|event| !event.is_empty())
    {
        assert_has(String::from_utf8_lossy(&event), r#""type":"ADDED""#);
    }
}
