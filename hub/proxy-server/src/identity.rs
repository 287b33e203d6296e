//! Who a caller is, and what the hub's RBAC lets them do.

mod certificate;
mod keys;
mod oidc;
mod spoke_token;

use std::{borrow::Cow, sync::Arc};

pub use certificate::{Certificate, user_of};
pub use spoke_token::SpokeKeys;
use spokewire_runtime::{
    process::Process,
    review::{Access, Reviewer, User},
    tls::Roots,
};
use tokio::sync::watch;

use crate::{Hub, directory::Entry, fleet::Fleet, refusal::Refusal};

/// What a caller has shown.
pub struct Credential<'a> {
    pub certificate: Option<&'a Certificate>,
    pub token: Option<Cow<'a, str>>,
}

#[derive(Clone)]
pub enum Principal {
    /// The hub authorises this user, and the agent impersonates them.
    Hub(Arc<User>),
    /// One of the spoke's own service accounts, which the spoke authorises.
    Spoke(Arc<User>),
}

impl Principal {
    pub fn user(&self) -> &Arc<User> {
        let (Self::Hub(user) | Self::Spoke(user)) = self;
        user
    }
}

#[derive(Clone, Copy)]
pub enum Right<'a> {
    UseApi(&'a str),
    UseServices(&'a str),
    ListSpokes,
    PatchSpokes,
}

pub struct Authenticator {
    reviewer: Reviewer,
    caller_roots: watch::Receiver<Roots>,
    issuers: oidc::Issuers,
    hub_keys: spoke_token::HubKeys,
}

impl Authenticator {
    pub fn new(process: &Process, caller_roots: watch::Receiver<Roots>) -> Self {
        let hub_keys = spoke_token::HubKeys::new(process.client.clone());
        Self { reviewer: process.reviewer.clone(), caller_roots, issuers: oidc::Issuers::default(), hub_keys }
    }

    /// As at an API server, a good certificate outranks a token.
    pub async fn identify(
        &self,
        credential: Credential<'_>,
        fleet: &Fleet,
        spoke: Option<&Entry>,
        hub: &Hub,
    ) -> Result<Principal, Refusal> {
        let mut as_id_token = None;
        let token = match (credential.certificate.map(|it| it.user(&self.caller_roots)), credential.token) {
            (Some(Ok(user)), _) => return Ok(Principal::Hub(user)),
            (_, Some(token)) => token,
            (Some(Err(why)), None) => return Err(Refusal::BadCertificate(why)),
            (None, None) => return Err(Refusal::NoCredential),
        };
        let record = spoke.map(Entry::record).unwrap_or_default();
        let settings = fleet.merged(&record);
        if !settings.oidc().is_empty() {
            match Box::pin(self.issuers.verify(
                &token,
                settings.oidc(),
                &fleet.settings.gateway.oidc_allowed_ranges,
            ))
            .await
            {
                Some(Ok(user)) => return Ok(Principal::Hub(Arc::new(user))),
                // The hub's API server may trust the same issuer on other terms.
                Some(Err(why)) => as_id_token = Some(why),
                None => {}
            }
        }
        if let Some(user) = self.reviewer.authenticate(&token).await? {
            return Ok(Principal::Hub(user));
        }
        // A spoke could claim an issuer's public keys for its own.
        if let Some(refusal) = as_id_token {
            return Err(refusal);
        }
        // Last, so that nothing the hub would accept is ever taken for a spoke's.
        if let Some(entry) = spoke.filter(|_| settings.spoke_tokens())
            && let Some(keys) = entry.signing_keys.current(hub.tunnel(entry), record.spec.join.generation)
            && let Some(user) = Box::pin(spoke_token::verify(&token, &keys, &self.hub_keys)).await?
        {
            return Ok(Principal::Spoke(Arc::new(user)));
        }
        Err(Refusal::BadToken)
    }

    /// The answer is the same whether or not the spoke exists.
    pub async fn require(&self, user: &User, right: Right<'_>) -> Result<(), Refusal> {
        let (verb, subresource, name) = match right {
            Right::UseApi(spoke) => ("use", "proxy", spoke),
            Right::UseServices(spoke) => ("use", "services", spoke),
            Right::ListSpokes => ("list", "", ""),
            Right::PatchSpokes => ("patch", "", ""),
        };
        let access = Access::Resource {
            verb,
            group: "spokewire.io",
            resource: "spokes",
            subresource,
            namespace: "",
            name,
        };
        if self.reviewer.authorize(user, access).await? {
            return Ok(());
        }
        let resource = format!("spokes/{subresource}").trim_end_matches('/').to_owned();
        Err(Refusal::Forbidden { user: user.name.clone(), verb, resource })
    }
}
