//! Recognises a spoke's own service-account tokens, so that nothing else is ever passed to it.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use jsonwebtoken::{Algorithm, Validation};
use serde::Deserialize;
use spokewire_runtime::{review::User, status};
use tokio::{sync::Mutex, time::Instant};

use super::keys::KeySet;
use crate::refusal::Refusal;

const HUB_KEYS_LIFETIME: Duration = Duration::from_secs(30);
const FETCH_TIMEOUT: Duration = Duration::from_secs(5);

/// The keys that sign the hub's own service-account tokens.
pub struct HubKeys {
    client: kube::Client,
    fetched: Mutex<Option<(Instant, Arc<KeySet>)>>,
}

impl HubKeys {
    pub fn new(client: kube::Client) -> Self {
        Self { client, fetched: Mutex::default() }
    }

    async fn get(&self) -> Result<Arc<KeySet>, String> {
        let mut fetched = self.fetched.lock().await;
        if let Some((_, keys)) = fetched.as_ref().filter(|(at, _)| at.elapsed() < HUB_KEYS_LIFETIME) {
            return Ok(keys.clone());
        }
        let request =
            http::Request::get("/openid/v1/jwks").body(Vec::new()).map_err(|error| error.to_string())?;
        let text = self.client.request_text(request).await.map_err(|error| status::chain(&error))?;
        let keys = KeySet::parse(text.as_bytes())
            .filter(|keys| !keys.is_empty())
            .ok_or("the answer holds no key")?;
        Ok(fetched.insert((Instant::now(), Arc::new(keys))).1.clone())
    }
}

#[derive(Deserialize)]
struct Claims {
    sub: String,
}

/// The service account, if `spoke_keys` signed the token. The spoke checks the rest itself.
pub async fn verify(token: &str, spoke_keys: &str, hub_keys: &HubKeys) -> Result<Option<User>, Refusal> {
    let Some((keys, Claims { sub })) =
        KeySet::parse(spoke_keys.as_bytes()).and_then(|keys| signed_by(token, &keys).map(|it| (keys, it)))
    else {
        return Ok(None);
    };
    let hub_keys =
        tokio::time::timeout(FETCH_TIMEOUT, hub_keys.get()).await.map_err(|late| late.to_string()).flatten();
    let hub_keys = hub_keys.map_err(|error| {
        tracing::warn!(error, "could not read the hub's signing keys");
        Refusal::KeysUnavailable("the hub's own signing keys could not be read".to_owned())
    })?;
    // A spoke could claim the hub's public keys for its own, however it spells them.
    let is_the_hubs = keys.overlaps(&hub_keys) || signed_by(token, &hub_keys).is_some();
    Ok((!is_the_hubs && sub.starts_with("system:serviceaccount:"))
        .then(|| User::new(sub, String::new(), Vec::new(), BTreeMap::new())))
}

fn signed_by(token: &str, keys: &KeySet) -> Option<Claims> {
    let algorithm = jsonwebtoken::decode_header(token).ok()?.alg;
    if !matches!(algorithm, Algorithm::RS256 | Algorithm::ES256 | Algorithm::ES384) {
        return None;
    }
    let mut signature_only = Validation::new(algorithm);
    signature_only.required_spec_claims.clear();
    (signature_only.validate_exp, signature_only.validate_aud) = (false, false);
    keys.decode(token, None, &signature_only).ok()
}
