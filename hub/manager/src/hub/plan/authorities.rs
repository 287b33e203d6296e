//! Finds, makes or replaces the built-in CAs.

use anyhow::{Context, bail};
use serde_json::Value;
use spokewire_api::names::{CA_SECRET, TUNNEL_TLS_SECRET};

use super::Plan;
use crate::{
    hub::{
        inputs::Inputs,
        objects::{Desired, Kind, secret_data},
    },
    pki::Authorities,
    verdict::Verdict,
};

pub fn plan(inputs: &Inputs, plan: &mut Plan) -> anyhow::Result<Authorities> {
    let wanted = &inputs.spec.certificates;
    let mut authorities =
        existing(inputs)?.map_or_else(|| Authorities::generate(wanted.ca_generation, inputs.now), Ok)?;
    if authorities.roll_over_if_due(wanted.ca_generation, wanted.lifetime.0, inputs.now)? {
        let note = "replaced the built-in CAs; each new root is cross-signed by the old one";
        plan.certificates.notice = Some(Verdict::yes("CARolledOver", note));
    }
    for authority in authorities.all() {
        plan.wake_by(authority.roots_change(inputs.now));
    }
    plan.objects.push(Desired {
        irreplaceable: true,
        ..Desired::secret(CA_SECRET, authorities.to_data(), Value::Null)
    });
    plan.certificates.authorities = Some(authorities.clone());
    Ok(authorities)
}

/// A new CA locks out every agent that is away, so one is made only where there is no sign of an earlier.
fn existing(inputs: &Inputs) -> anyhow::Result<Option<Authorities>> {
    let stored =
        inputs.live(Kind::Secret, CA_SECRET).map(|secret| Authorities::from_data(&secret_data(secret)));
    match (stored, &inputs.remembered_authorities) {
        (Some(Ok(stored)), _) => Ok(Some(stored)),
        (_, Some(remembered)) => Ok(Some(remembered.clone())),
        (Some(Err(error)), None) => {
            Err(error).context(format!("the Secret {CA_SECRET} is damaged, so restore it from a backup"))
        }
        (None, None) if inputs.live(Kind::Secret, TUNNEL_TLS_SECRET).is_some() => bail!(
            "the Secret {CA_SECRET} is gone, so no certificate can be renewed: restore it from a backup, or delete \
             the Secret {TUNNEL_TLS_SECRET} too for a new CA, which agents that are not connected will not trust"
        ),
        (None, None) => Ok(None),
    }
}
