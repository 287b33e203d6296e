//! An OpenID Connect issuer on loopback.

use std::{
    collections::HashMap,
    sync::{Arc, LazyLock},
};

use axum::{
    Json, Router,
    response::{IntoResponse, Redirect},
};
use http::{StatusCode, Uri};
use parking_lot::Mutex;
use serde_json::{Value, json};
use spokewire_tests::*;

use super::jwt::{Key, from_now};

pub const DISCOVERY: &str = "/.well-known/openid-configuration";

/// What an issuer signs with at first. Making an RSA key takes a while.
pub static KEY: LazyLock<Key> = LazyLock::new(Key::rsa);

pub struct Issuer {
    pub url: String,
    pub server: Upstream,
    /// By path: a document, or as text where to redirect to.
    pages: Arc<Mutex<HashMap<String, Value>>>,
}

/// `base` with the fields of `changes`. A null removes one.
fn changed(mut base: Value, changes: Value) -> Value {
    let fields = base.as_object_mut().unwrap();
    fields.extend(changes.as_object().unwrap().clone());
    fields.retain(|_, value| !value.is_null());
    base
}

impl Issuer {
    pub fn start() -> Self {
        let pages = Arc::<Mutex<HashMap<String, Value>>>::default();
        let served = pages.clone();
        let router = Router::new().fallback(async move |uri: Uri| match served.lock().get(uri.path()) {
            Some(Value::String(location)) => Redirect::temporary(location).into_response(),
            Some(document) => Json(document).into_response(),
            None => StatusCode::NOT_FOUND.into_response(),
        });
        let server = Upstream::tls(router, &[]);
        let issuer = Self { url: format!("https://{}", server.address), server, pages };
        issuer.serve(DISCOVERY, json!({"issuer": issuer.url, "jwks_uri": format!("{}/keys", issuer.url)}));
        issuer.publish(&[("first", &KEY)]);
        issuer
    }

    pub fn serve(&self, path: &str, page: Value) -> Option<Value> {
        self.pages.lock().insert(path.to_owned(), page)
    }

    pub fn publish(&self, keys: &[(&str, &Key)]) {
        let keys = keys.iter().map(|(id, key)| changed(key.jwk(), json!({"kid": id, "use": "sig"})));
        // Real sets hold keys of kinds that the hub has no use for.
        let unusable = [json!({"kty": "oct", "k": "c2VjcmV0"}), json!({"kty": "new"})];
        self.serve("/keys", json!({"keys": unusable.into_iter().chain(keys).collect::<Vec<_>>()}));
    }

    /// Its entry in `authentication.oidc`.
    pub fn entry(&self, options: Value) -> Value {
        let least =
            json!({"issuer": self.url, "audiences": ["fleet"], "certificateAuthority": self.server.ca_pem});
        changed(least, options)
    }

    pub fn claims(&self, changes: Value) -> Value {
        changed(json!({"iss": self.url, "sub": "ada", "aud": "fleet", "exp": from_now(600)}), changes)
    }

    pub fn token(&self, changes: Value) -> String {
        KEY.sign(&json!({"alg": "RS256", "kid": "first"}), &self.claims(changes))
    }
}
