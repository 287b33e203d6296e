//! Tokens for ServiceAccounts.

use std::time::Duration;

use anyhow::{Context, Result};
use k8s_openapi::{
    api::{
        authentication::v1::{TokenRequest, TokenRequestSpec},
        core::v1::ServiceAccount,
    },
    jiff::Timestamp,
};
use kube::{Api, api::PostParams};

pub struct Issued {
    pub token: String,
    pub expires: Timestamp,
}

pub async fn token(accounts: &Api<ServiceAccount>, name: &str, lifetime: Duration) -> Result<Issued> {
    let spec =
        TokenRequestSpec { expiration_seconds: Some(lifetime.as_secs().try_into()?), ..Default::default() };
    let request = TokenRequest { spec, ..Default::default() };
    let issued = accounts.create_token_request(name, &PostParams::default(), &request).await;
    let status = issued.with_context(|| format!("cannot get a token for the ServiceAccount {name}"))?.status;
    let issued = status.map(|status| Issued { token: status.token, expires: status.expiration_timestamp.0 });
    issued.context("the API server issued no token")
}
