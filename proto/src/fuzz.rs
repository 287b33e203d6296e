//! Whatever these parsers accept, they write back to the same effect.

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};

use crate::{JoinToken, stream::ServiceTarget, v1::HubAccess};

fn token() -> String {
    let addresses = vec!["hub.example:8091".into(), "wss://hub.example/_tunnel".into()];
    let hub = HubAccess { addresses, ca_pem: "PEM".into() };
    JoinToken { spoke: "edge-1".into(), secret: "s3cret".into(), hub }.reveal()
}

fn check_token(text: &str) {
    let Ok(token) = text.parse::<JoinToken>() else { return };
    assert!(!token.spoke.is_empty() && !token.secret.is_empty() && !token.hub.addresses.is_empty());
    assert_eq!(token.reveal().parse(), Ok(token));
}

#[test]
fn the_text_of_a_join_token() {
    spokewire_fuzz::text(&[token(), format!("\u{feff}\"{}\"\r\n", token())], check_token);
}

#[test]
fn the_fields_of_a_join_token() {
    let token = token();
    let (prefix, fields) = token.split_once('.').unwrap();
    spokewire_fuzz::bytes(&[BASE64_URL_SAFE_NO_PAD.decode(fields).unwrap()], |fields| {
        check_token(&format!("{prefix}.{}", BASE64_URL_SAFE_NO_PAD.encode(fields)));
    });
}

#[test]
fn a_service_target() {
    spokewire_fuzz::text(&["ns/web", "ns/web:8443", "kube-system/http:web:metrics"], |text| {
        let Ok(target) = text.parse::<ServiceTarget>() else { return };
        assert_eq!(target.to_string().parse(), Ok(target));
    });
}
