//! Callers with a client certificate of the hub cluster.

use base64::{Engine, prelude::BASE64_STANDARD};
use rcgen::{CertificateParams, DistinguishedName, DnType, KeyPair, PublicKeyData, SigningKey};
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

fn der(tag: u8, parts: &[&[u8]]) -> Vec<u8> {
    let content = parts.concat();
    let length = match (content.len() as u16).to_be_bytes() {
        [0, short @ ..128] => vec![short],
        [0, low] => vec![0x81, low],
        [high, low] => vec![0x82, high, low],
    };
    [vec![tag], length, content].concat()
}

/// For the user `old-hand`, from the issuer `by-hand`. No current tool makes one of version 1.
fn version_1(key: &KeyPair, signer: &KeyPair, not_after: &str) -> Credential {
    const SEQUENCE: u8 = 0x30;
    let name = |text: &str| {
        let common_name = der(SEQUENCE, &[&der(6, &[b"\x55\x04\x03"]), &der(12, &[text.as_bytes()])]);
        der(SEQUENCE, &[&der(0x31, &[&common_name])])
    };
    let ecdsa_sha256 = der(SEQUENCE, &[&der(6, &[b"\x2a\x86\x48\xce\x3d\x04\x03\x02"])]);
    let validity = der(SEQUENCE, &[&der(23, &[b"200101000000Z"]), &der(23, &[not_after.as_bytes()])]);
    let (serial, public) = (der(2, &[&[1]]), key.subject_public_key_info());
    let body =
        der(SEQUENCE, &[&serial, &ecdsa_sha256, &name("by-hand"), &validity, &name("old-hand"), &public]);
    let signed = der(SEQUENCE, &[&body, &ecdsa_sha256, &der(3, &[&[0], &signer.sign(&body).must()])]);
    let encoded = BASE64_STANDARD.encode(signed);
    let certificate = format!("-----BEGIN CERTIFICATE-----\n{encoded}\n-----END CERTIFICATE-----\n");
    Credential { certificate, key: key.serialize_pem() }
}

#[tokio::test]
async fn a_new_ca_needs_no_restart_and_may_sign_version_1_certificates() {
    let hub = Hub::start().await;
    let [root, key, other] = [(); 3].map(|()| KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).must());
    let gateway_ca = scratch_file("ca.crt", &hub.gateway_ca);
    let refusal = async |credential: Credential| {
        let (certificate, key) = credential.write(&scratch_folder().join("client")).must();
        let kubectl =
            Run::new("kubectl", &format!("get --raw /edge/version -s https://{}", hub.gateway.address));
        let files = [
            ("certificate-authority", &gateway_ca),
            ("client-certificate", &certificate),
            ("client-key", &key),
        ];
        files.iter().fold(kubectl, |it, (flag, file)| it.arg(format!("--{flag}={file}"))).fails().await
    };
    let good = version_1(&key, &root, "491231000000Z");
    assert_has(refusal(good.clone()).await, "UnknownIssuer");

    let mut params = CertificateParams::default();
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, "by-hand");
    params.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
    let bundle = hub.cluster.authority.pem() + &params.self_signed(&root).must().pem();
    let patch = hub.cluster.kubectl("-n kube-system patch configmap extension-apiserver-authentication -p");
    patch.arg(json!({"data": {"client-ca-file": bundle}}).to_string()).ok().await;
    eventually("the certificate names its user", async || {
        let refusal = refusal(good.clone()).await;
        anyhow::ensure!(refusal.contains("user \"old-hand\" cannot use"), "{refusal}");
        Ok(())
    })
    .await;
    assert_has(refusal(version_1(&key, &other, "491231000000Z")).await, "UnknownIssuer");
    assert_has(refusal(version_1(&key, &root, "210101000000Z")).await, "Expired");
}
