//! Mutated TLS profiles and watch bodies.

use bytes::Bytes;
use futures::{FutureExt, stream};
use http::{Response, header};
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use crate::{body::Body, forward::end_between_events, tls::Profile};

#[test]
fn an_accepted_profile_reads_back_from_its_canonical_form() {
    let seeds = [
        "minTLSVersion=VersionTLS12;cipherSuites=TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256,TLS_AES_256_GCM_SHA384",
        "minTLSVersion=TLSv1.3;groups=X25519MLKEM768:P-256",
        "profileType=Custom;cipherSuites=ECDHE-ECDSA-AES128-GCM-SHA256:DES-CBC3-SHA",
        "profileType=Modern",
    ];
    spokewire_fuzz::text(&seeds, |text| {
        let entries = text.split(';').filter_map(|entry| entry.split_once('='));
        match Profile::parse(&entries.map(|(key, value)| (key.into(), value.into())).collect()) {
            Ok(parsed) => {
                let again = Profile::parse(&parsed.profile.to_data()).unwrap();
                assert_eq!(again.profile.hash(), parsed.profile.hash());
            }
            // It goes into a condition and onto a terminal.
            Err(error) => assert!(!error.to_string().contains(char::is_control), "{error:?}"),
        }
    });
}

/// What a client has read if the cutoff comes in the middle of `sent`.
fn cut_short(content_type: &str, sent: &[u8]) -> Vec<u8> {
    let (first, second) = sent.split_at(sent.len() / 2);
    let frames = [first, second].map(|chunk| Ok(Frame::data(Bytes::copy_from_slice(chunk))));
    let response = Response::builder().header(header::CONTENT_TYPE, content_type);
    let response = response.body(Body::new(StreamBody::new(stream::iter(frames)))).unwrap();
    let cutoff = CancellationToken::new();
    let mut body = end_between_events(response, &cutoff).into_body();
    let head = body.frame().now_or_never().flatten().unwrap().unwrap().into_data().unwrap();
    cutoff.cancel();
    let read = [head, body.collect().now_or_never().unwrap().unwrap().to_bytes()].concat();
    assert!(sent.starts_with(&read) && read.len() >= first.len());
    read
}

#[test]
fn a_json_watch_ends_only_between_events() {
    let is_whole = |bytes: &[u8]| {
        serde_json::Deserializer::from_slice(bytes)
            .into_iter::<Value>()
            .all(|it| it.is_ok_and(|it| it.is_object()))
    };
    let seed = "{\"type\":\"ADDED\",\"object\":{\"a\":\"}\\\\\",\"b\":[{\"c\":\"\\\"{ text\"}]}}\n{\n \"d\": \"more text\"\n}\n";
    spokewire_fuzz::bytes(&[seed], |sent| {
        let read = cut_short("application/json", sent);
        assert!(is_whole(&read) || !is_whole(sent));
    });
}

#[test]
fn a_protobuf_watch_ends_only_between_events() {
    fn is_whole(bytes: &[u8]) -> bool {
        let Some((length, rest)) = bytes.split_first_chunk() else { return bytes.is_empty() };
        rest.get(u32::from_be_bytes(*length) as usize..).is_some_and(is_whole)
    }
    spokewire_fuzz::bytes(&[b"\0\0\0\x05first\0\0\0\0\0\0\0\x06second\0\0\0\x04last"], |sent| {
        let read = cut_short("application/vnd.kubernetes.protobuf;stream=watch", sent);
        assert!(is_whole(&read) || read == sent);
    });
}
