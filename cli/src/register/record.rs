//! Creates a Spoke, or adds to one. Nothing is ever taken away.

use std::fmt;

use anyhow::Result;
use k8s_openapi::jiff::Timestamp;
use kube::{
    ResourceExt,
    api::{Patch, PatchParams, PostParams},
};
use serde_json::json;
use spokewire_api::{Spoke, enrollment::Enrollment, spoke::SpokeSpec};

use super::Args;
use crate::hub::Hub;

/// The manager and the proxy-servers write to a Spoke too.
const ATTEMPTS: usize = 10;

#[derive(Clone, Copy, PartialEq)]
pub enum Change {
    Created,
    Configured,
    NewToken,
    Unchanged,
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Created => "created",
            Self::Configured => "configured",
            Self::NewToken => "has a new token",
            Self::Unchanged => "unchanged",
        })
    }
}

pub fn new_spoke(name: &str, args: &Args) -> Spoke {
    with_flags(Spoke::new(name, SpokeSpec::default()), args)
}

fn with_flags(mut spoke: Spoke, args: &Args) -> Spoke {
    if !args.labels.is_empty() {
        spoke.labels_mut().extend(args.labels.iter().cloned());
    }
    for service in &args.expose {
        if !spoke.spec.settings.exposed_services.contains(service) {
            spoke.spec.settings.exposed_services.push(service.clone());
        }
    }
    if let Some(lifetime) = args.token_lifetime {
        spoke.spec.join.token_lifetime = spokewire_api::Duration::seconds(lifetime.as_secs().max(1));
    }
    spoke
}

pub async fn write(hub: &Hub, name: &str, args: &Args) -> Result<(Spoke, Change)> {
    let mut outcome = attempt(hub, name, args).await;
    for _ in 1..ATTEMPTS {
        if !matches!(&outcome, Err(kube::Error::Api(status)) if status.code == 409) {
            break;
        }
        outcome = attempt(hub, name, args).await;
    }
    outcome.map_err(|error| hub.explain(error))
}

async fn attempt(hub: &Hub, name: &str, args: &Args) -> kube::Result<(Spoke, Change)> {
    let spokes = hub.spokes();
    let Some(old) = spokes.get_opt(name).await? else {
        return Ok((spokes.create(&PostParams::default(), &new_spoke(name, args)).await?, Change::Created));
    };
    let mut new = with_flags(old.clone(), args);
    let record = Enrollment::of(&old);
    // With no key to revoke, replacing a dead token can surprise nobody.
    let is_dead = |record: &Enrollment| record.keys.is_empty() && record.token_expires.0 <= Timestamp::now();
    let change = if args.new_token || record.as_ref().is_some_and(is_dead) {
        let issued = record.map_or(old.spec.join.generation, |record| record.generation);
        new.spec.join.generation = issued.saturating_add(1);
        Change::NewToken
    } else if new == old {
        return Ok((old, Change::Unchanged));
    } else {
        Change::Configured
    };
    // A patch, so that fields which are newer than this program stay.
    let patch = json!({
        "metadata": {"resourceVersion": old.resource_version(), "labels": new.labels()},
        "spec": {"exposedServices": new.spec.settings.exposed_services, "join": new.spec.join},
    });
    Ok((spokes.patch(name, &PatchParams::default(), &Patch::Merge(patch)).await?, change))
}
