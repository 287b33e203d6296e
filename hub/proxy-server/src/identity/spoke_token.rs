//! Recognises a spoke's own service-account tokens, so that nothing else is ever passed to it.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use jsonwebtoken::{Algorithm, Validation, get_current_timestamp};
use serde::Deserialize;
use spokewire_proto::v1::Tunnel;
use spokewire_runtime::{review::User, status};
use tokio::{sync::Mutex, time::Instant};

use super::keys::KeySet;
use crate::refusal::Refusal;

const HUB_KEYS_LIFETIME: Duration = Duration::from_secs(30);
const FETCH_TIMEOUT: Duration = Duration::from_secs(5);

/// The keys that a spoke's agent has reported.
#[derive(Default)]
pub struct SpokeKeys(parking_lot::Mutex<Option<Report>>);

struct Report {
    join_generation: u32,
    text: String,
    keys: Option<Arc<KeySet>>,
}

impl SpokeKeys {
    /// They outlast a tunnel, so that a good token is not called bad while the agent dials again. They do
    /// not outlast a new join token, which may go to another cluster.
    pub(super) fn current(&self, tunnel: Option<Arc<Tunnel>>, join_generation: u32) -> Option<Arc<KeySet>> {
        let mut last = self.0.lock();
        last.take_if(|last| last.join_generation != join_generation);
        if let Some(text) = tunnel.as_ref().and_then(|tunnel| Some(&tunnel.status.as_ref()?.signing_keys))
            && last.as_ref().is_none_or(|last| last.text != *text)
        {
            let keys = KeySet::parse(text.as_bytes()).map(Arc::new);
            *last = Some(Report { join_generation, text: text.clone(), keys });
        }
        last.as_ref()?.keys.clone()
    }
}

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
    /// A token from a Secret has none.
    exp: Option<u64>,
}

/// The service account, if the spoke's `keys` signed the token and it has not expired. The spoke checks the
/// rest itself.
pub async fn verify(token: &str, keys: &KeySet, hub_keys: &HubKeys) -> Result<Option<User>, Refusal> {
    let is_live = |claims: &Claims| claims.exp.is_none_or(|exp| exp > get_current_timestamp());
    let Some(Claims { sub, .. }) = signed_by(token, keys).filter(is_live) else { return Ok(None) };
    let hub_keys =
        tokio::time::timeout(FETCH_TIMEOUT, hub_keys.get()).await.map_err(|late| late.to_string()).flatten();
    let hub_keys = hub_keys.map_err(|error| {
        tracing::warn!(error, "could not read the hub's signing keys");
        Refusal::KeysUnavailable("the hub's own signing keys could not be read".to_owned())
    })?;
    // A spoke could claim the hub's public keys for its own, however it spells them.
    if keys.overlaps(&hub_keys) || signed_by(token, &hub_keys).is_some() {
        return Err(Refusal::SharedKeys);
    }
    let is_account = sub.starts_with("system:serviceaccount:");
    Ok(is_account.then(|| User::new(sub, String::new(), Vec::new(), BTreeMap::new())))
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
