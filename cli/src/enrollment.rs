//! Where a Spoke stands in joining the hub.

use anyhow::{Context, Result};
use k8s_openapi::{api::core::v1::Secret, jiff::Timestamp};
use kube::{Api, ResourceExt};
use spokewire_api::{Spoke, enrollment::Enrollment, names, spoke::REGISTERED};
use spokewire_proto::JoinToken;

use crate::wait::Poll;

pub enum Standing {
    /// No agent has joined, and this token admits one.
    Invited {
        token: JoinToken,
        expires: Timestamp,
    },
    /// No agent has joined, and none can without a new token.
    Expired,
    Joined,
}

impl Standing {
    /// Pending until the manager has issued the token that the Spoke's spec asks for.
    pub async fn of(spoke: &Spoke, secrets: &Api<Secret>) -> Result<Poll<Self>> {
        let name = spoke.name_any();
        let Some(record) = Enrollment::of(spoke) else {
            let why =
                spoke.condition(REGISTERED).filter(|it| it.observed_generation == spoke.metadata.generation);
            return Ok(Poll::Pending(why.map_or("the manager has issued none", |it| &it.message).to_owned()));
        };
        if !record.keys.is_empty() {
            return Ok(Poll::Done(Self::Joined));
        }
        if record.token_expires.0 <= Timestamp::now() {
            return Ok(Poll::Done(Self::Expired));
        }
        let secret = secrets.get_opt(&names::join_secret(&name)).await;
        let secret = secret.with_context(|| format!("cannot read the join token of {name}"))?;
        // A Secret that is left from an earlier Spoke of this name does not match the record.
        Ok(match secret.and_then(token_in).filter(|token| record.is_for_secret(&token.secret)) {
            Some(token) => Poll::Done(Self::Invited { token, expires: record.token_expires.0 }),
            None => Poll::Pending(format!(
                "the Secret {} in the namespace {} does not hold it",
                names::join_secret(&name),
                secrets.namespace().unwrap_or_default()
            )),
        })
    }
}

fn token_in(secret: Secret) -> Option<JoinToken> {
    String::from_utf8(secret.data?.remove(names::JOIN_TOKEN_KEY)?.0).ok()?.parse().ok()
}
