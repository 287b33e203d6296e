//! Accepts the central TLS profile, or keeps the last good one.

use spokewire_runtime::tls::{PROFILE_CONFIG_MAP, Profile};

use crate::{
    hub::{
        inputs::Inputs,
        objects::{Kind, config_data},
        record::Record,
    },
    verdict::Verdict,
};

pub fn accept(inputs: &Inputs, record: &mut Record) -> Verdict {
    if inputs.record.is_none() {
        recover(inputs, record);
    }
    record.settings.tls_profile = record.profile().to_data();
    let kept = format!("the last good profile ({}) stays in force", record.profile().kind());
    let Some(config_map) = inputs.live(Kind::ConfigMap, PROFILE_CONFIG_MAP) else {
        return match record.notes.profile_was_given {
            true => Verdict::no(
                "ConfigMapMissing",
                format!("the ConfigMap {PROFILE_CONFIG_MAP} was deleted; {kept}"),
            ),
            false => Verdict::yes(
                "Default",
                format!("there is no ConfigMap {PROFILE_CONFIG_MAP}, so the default is in force"),
            ),
        };
    };
    match Profile::parse(&config_data(config_map)).and_then(|parsed| parsed.profile.verify().map(|()| parsed))
    {
        Ok(parsed) => {
            record.settings.tls_profile = parsed.profile.to_data();
            record.notes.profile_was_given = true;
            record.notes.left_out = parsed.left_out.iter().map(ToString::to_string).collect();
            let mut message =
                format!("the {} profile {} is in force", parsed.profile.kind(), &parsed.profile.hash()[..12]);
            if !record.notes.left_out.is_empty() {
                message = format!("{message}; left out: {}", record.notes.left_out.join("; "));
            }
            Verdict::yes("Accepted", message)
        }
        Err(error) => Verdict::no(
            "InvalidProfile",
            format!("the ConfigMap {PROFILE_CONFIG_MAP} is invalid: {error}; {kept}"),
        ),
    }
}

/// If the record was lost while no manager ran, the status still keeps TLS from falling back to the default.
fn recover(inputs: &Inputs, record: &mut Record) {
    let status = inputs.configuration.as_ref().and_then(|configuration| configuration.status.as_ref());
    if let Some(accepted) = status.and_then(|status| status.tls.as_ref()) {
        record.settings.tls_profile = accepted.profile.to_data();
        record.notes.profile_was_given = record.profile() != Profile::default();
    }
}
