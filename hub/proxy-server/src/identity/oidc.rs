//! Verifies OpenID Connect ID tokens, with the options and rules of kube-apiserver.

mod fetch;
mod guard;

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
    time::Duration,
};

use ipnet::IpNet;
use jsonwebtoken::{Algorithm, Validation, errors::ErrorKind};
use parking_lot::Mutex;
use serde_json::{Map, Value};
use spokewire_api::settings::{OidcIssuer, SigningAlgorithm};
use spokewire_runtime::review::User;
use tokio::time::Instant;

use super::keys::KeySet;
use crate::refusal::Refusal;

/// Begins every name, so that no issuer can name one of the hub's own users or groups.
const PREFIX: &str = "oidc:";
/// After this long keys are fetched again, so that a withdrawn one stops working.
const KEYS_LIFETIME: Duration = Duration::from_secs(300);
/// Keys are used this long while the issuer cannot be reached.
const KEYS_GRACE: Duration = Duration::from_secs(3600);
/// Anyone can show a token with an unknown key, so that causes a fetch only this often.
const FETCH_INTERVAL: Duration = Duration::from_secs(3);
/// By how many seconds an issuer's clock may be ahead, as at kube-apiserver.
const CLOCK_SKEW: u64 = 300;

type Claims = Map<String, Value>;

#[derive(Default)]
pub struct Issuers(Mutex<HashMap<fetch::Source, Arc<Keys>>>);

#[derive(Default)]
struct Keys {
    known: Mutex<Option<(Instant, Arc<KeySet>)>>,
    /// When the last fetch ended, and why it failed. Locked during a fetch.
    last_fetch: tokio::sync::Mutex<Option<(Instant, Option<String>)>>,
}

impl Issuers {
    /// None if the token is not from one of `issuers`.
    pub async fn verify(
        &self,
        token: &str,
        issuers: &[OidcIssuer],
        allowed: &[IpNet],
    ) -> Option<Result<User, Refusal>> {
        let unverified: Claims = jsonwebtoken::dangerous::insecure_decode_claims(token).ok()?;
        let claimed = unverified.get("iss")?.as_str()?;
        let mut outcome = None;
        for issuer in issuers.iter().filter(|issuer| issuer.issuer == claimed) {
            if outcome.insert(self.verify_with(token, issuer, allowed).await).is_ok() {
                break;
            }
        }
        outcome
    }

    async fn verify_with(
        &self,
        token: &str,
        issuer: &OidcIssuer,
        allowed: &[IpNet],
    ) -> Result<User, Refusal> {
        let header =
            jsonwebtoken::decode_header(token).map_err(|_| Refusal::BadIdToken("it is malformed".into()))?;
        let validation = validation(issuer, header.alg).map_err(Refusal::BadIdToken)?;
        let source = fetch::Source {
            issuer: issuer.issuer.clone(),
            roots_pem: issuer.certificate_authority.clone(),
            allowed: allowed.to_vec(),
        };
        let keys = self.keys(&source);
        let decode = |set: &KeySet| set.decode::<Claims>(token, header.kid.as_deref(), &validation);
        let known = keys.known.lock().clone().filter(|(at, _)| at.elapsed() < KEYS_GRACE);
        let claims = match known.map(|(at, set)| (at, decode(&set))) {
            Some((at, decoded))
                if !decoded.as_ref().is_err_and(|error| *error.kind() == ErrorKind::InvalidSignature) =>
            {
                if at.elapsed() >= KEYS_LIFETIME && keys.last_fetch.try_lock().is_ok() {
                    tokio::spawn(keys.refresh(source));
                }
                decoded
            }
            // In its own task, so that a caller who leaves does not cancel it for the others.
            _ => {
                match tokio::spawn(keys.refresh(source)).await.map_err(|error| error.to_string()).flatten() {
                    Ok(set) => decode(&set),
                    Err(_) => {
                        return Err(Refusal::KeysUnavailable(
                            "the issuer's keys could not be fetched; the hub's log says why".into(),
                        ));
                    }
                }
            }
        };
        claims
            .map_err(|error| explain(error.kind()))
            .and_then(|claims| user(issuer, &claims))
            .map_err(Refusal::BadIdToken)
    }

    fn keys(&self, source: &fetch::Source) -> Arc<Keys> {
        let mut all = self.0.lock();
        if !all.contains_key(source) {
            let fresh =
                |keys: &Keys| keys.known.lock().as_ref().is_some_and(|(at, _)| at.elapsed() < KEYS_GRACE);
            let tried = |keys: &Keys| {
                keys.last_fetch
                    .try_lock()
                    .map_or(true, |last| last.as_ref().is_none_or(|(at, _)| at.elapsed() < KEYS_GRACE))
            };
            all.retain(|_, keys| fresh(keys) || tried(keys));
        }
        all.entry(source.clone()).or_default().clone()
    }
}

impl Keys {
    async fn refresh(self: Arc<Self>, source: fetch::Source) -> Result<Arc<KeySet>, String> {
        let mut last = self.last_fetch.lock().await;
        if last.as_ref().is_none_or(|(at, _)| at.elapsed() >= FETCH_INTERVAL) {
            let failure = source
                .keys()
                .await
                .map(|set| *self.known.lock() = Some((Instant::now(), Arc::new(set))))
                .err();
            let failure = failure.map(|error| spokewire_runtime::status::chain(error.as_ref()));
            if let Some(error) = &failure {
                tracing::warn!(issuer = source.issuer, error, "could not fetch an OIDC issuer's keys");
            }
            *last = Some((Instant::now(), failure));
        }
        match (last.as_ref().and_then(|(_, failure)| failure.clone()), self.known.lock().clone()) {
            (None, Some((_, set))) => Ok(set),
            (failure, _) => Err(failure.unwrap_or_default()),
        }
    }
}

fn validation(issuer: &OidcIssuer, used: Algorithm) -> Result<Validation, String> {
    let allowed =
        if issuer.algorithms.is_empty() { &[SigningAlgorithm::RS256] } else { issuer.algorithms.as_slice() };
    // Both enums name their variants as JOSE does.
    if !allowed.iter().any(|algorithm| format!("{algorithm:?}").parse().is_ok_and(|it: Algorithm| it == used))
    {
        return Err(format!("it is signed with {used:?}, but only {allowed:?} is allowed"));
    }
    let mut validation = Validation::new(used);
    validation.set_issuer(&[&issuer.issuer]);
    validation.set_audience(&issuer.audiences);
    validation.set_required_spec_claims(&["exp", "iss", "aud"]);
    validation.validate_nbf = true;
    // The leeway is for both ends of a token's life, so the second setting takes it off `exp` again.
    (validation.leeway, validation.reject_tokens_expiring_in_less_than) = (CLOCK_SKEW, CLOCK_SKEW);
    Ok(validation)
}

fn explain(kind: &ErrorKind) -> String {
    match kind {
        ErrorKind::InvalidSignature => "none of the issuer's keys signed it".into(),
        ErrorKind::ExpiredSignature => "it has expired".into(),
        ErrorKind::ImmatureSignature => "it is not valid yet".into(),
        ErrorKind::InvalidAudience => "it is for another audience".into(),
        ErrorKind::MissingRequiredClaim(claim) => format!("it lacks the claim {claim:?}"),
        _ => "it is malformed".into(),
    }
}

fn user(issuer: &OidcIssuer, claims: &Claims) -> Result<User, String> {
    let text = |claim: &str| claims.get(claim).and_then(Value::as_str);
    if let Some((claim, _)) = issuer.required_claims.iter().find(|(claim, value)| text(claim) != Some(value))
    {
        return Err(format!("its claim {claim:?} does not have the required value"));
    }
    let claim = issuer.username_claim.as_deref().unwrap_or("sub");
    let name = text(claim).filter(|name| !name.is_empty()).ok_or(format!("it lacks the claim {claim:?}"))?;
    if claim == "email" && claims.get("email_verified").is_some_and(|verified| *verified != Value::Bool(true))
    {
        return Err("its email address is not verified".into());
    }
    let user_prefix = match issuer.username_prefix.as_deref() {
        Some("-") => String::new(),
        Some(prefix) => prefix.to_owned(),
        None if claim == "email" => String::new(),
        None => format!("{}#", issuer.issuer),
    };
    let groups = match issuer.groups_claim.as_ref().and_then(|claim| claims.get(claim)) {
        None | Some(Value::Null) => &[],
        Some(Value::Array(groups)) => groups.as_slice(),
        Some(group) => std::slice::from_ref(group),
    };
    let group_prefix = issuer.groups_prefix.as_deref().unwrap_or_default();
    let groups = groups.iter().map(|group| Some(format!("{PREFIX}{group_prefix}{}", group.as_str()?)));
    let groups = groups.collect::<Option<_>>().ok_or("its groups are not text")?;
    Ok(User::new(format!("{PREFIX}{user_prefix}{name}"), String::new(), groups, BTreeMap::new()))
}
