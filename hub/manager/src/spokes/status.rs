//! What a Spoke's status should say. Whatever comes from an agent is bounded and made plain text.

use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use spokewire_api::{
    Spoke,
    enrollment::Enrollment,
    names::join_secret,
    spoke::{CONNECTED, Negotiated, REGISTERED, SETTINGS_APPLIED, SpokeStatus, SpokeTls, TlsProfile},
};
use spokewire_proto::v1::{AgentStatus, SettingsVersion, Tunnel};
use spokewire_runtime::tls::Profile;

use super::Published;
use crate::verdict::{Verdict, plain};

const SHORT_TEXT: usize = 64;
const MOST_REFUSED_SERVICES: usize = 100;

pub fn desired(
    spoke: &Spoke,
    record: Option<&Enrollment>,
    tunnel: Option<&Tunnel>,
    published: &Published,
    now: Timestamp,
) -> SpokeStatus {
    let mut status = spoke.status.clone().unwrap_or_default();
    let generation = spoke.metadata.generation;
    status.observed_generation = generation;

    let registered = registered(spoke, record, published, now);
    let tunnel = tunnel.filter(|_| registered.is_yes());
    let connected = connected(spoke, registered.is_yes(), tunnel);
    let applied = settings_applied(spoke, tunnel, published);
    for (kind, verdict) in [(REGISTERED, registered), (CONNECTED, connected), (SETTINGS_APPLIED, applied)] {
        verdict.record(kind, &mut status.conditions, generation, now);
    }

    // With no tunnel, the agent's last report stands.
    if let Some(tunnel) = tunnel {
        status.agent_version = short(&tunnel.agent_version);
    }
    if let Some(report) = tunnel.and_then(|tunnel| tunnel.status.as_ref()) {
        status.kubernetes_version = short(&report.kubernetes_version).or(status.kubernetes_version);
        status.tls = tls(report);
        let refused = report.refused_services.iter().take(MOST_REFUSED_SERVICES);
        status.refused_services = refused.map(|service| plain(service, 2 * SHORT_TEXT)).collect();
    }
    if let Some(tls) = &mut status.tls {
        tls.negotiated = tunnel.and_then(|tunnel| tunnel.negotiated.clone()).map(|agreed| Negotiated {
            version: agreed.version,
            cipher_suite: agreed.cipher_suite,
            group: agreed.group,
        });
    }
    status
}

pub fn has_applied(spoke: &Spoke, tunnel: &Tunnel, revision: u64) -> bool {
    answer(spoke, tunnel, revision).is_some_and(str::is_empty)
}

/// What the agent finds wrong with the current settings. `None` until it has them.
fn answer<'a>(spoke: &Spoke, tunnel: &'a Tunnel, fleet_revision: u64) -> Option<&'a str> {
    let spoke_generation = spoke.metadata.generation?.try_into().ok()?;
    let report = tunnel.status.as_ref()?;
    let current = report.settings_version == Some(SettingsVersion { fleet_revision, spoke_generation });
    current.then_some(&report.settings_problem)
}

fn registered(spoke: &Spoke, record: Option<&Enrollment>, published: &Published, now: Timestamp) -> Verdict {
    let secret = join_secret(&spoke.name_any());
    match record {
        Some(record) if !record.keys.is_empty() => Verdict::yes("Joined", "the agent has joined"),
        Some(Enrollment { token_expires, .. }) if token_expires.0 <= now => Verdict::no(
            "TokenExpired",
            format!(
                "the join token expired at {}; raise spec.join.generation for a new one",
                token_expires.0
            ),
        ),
        Some(Enrollment { token_expires, .. }) => Verdict::no(
            "AwaitingAgent",
            format!(
                "no agent has joined yet; the token in the Secret {secret} expires at {}",
                token_expires.0
            ),
        ),
        None if published.access.is_some() => Verdict::no(
            "TokenNotIssued",
            format!("the manager cannot write the Secret {secret} or annotate the Spoke; its log says why"),
        ),
        None => Verdict::no(
            "NoTunnelAddress",
            "there is no join token until the hub's tunnel has an address; see the ProxyConfiguration named default",
        ),
    }
}

fn connected(spoke: &Spoke, registered: bool, tunnel: Option<&Tunnel>) -> Verdict {
    match tunnel {
        _ if spoke.spec.suspended => Verdict::no("Suspended", "spec.suspended is true"),
        _ if !registered => Verdict::no("NotRegistered", "no agent has joined"),
        None => Verdict::no("Disconnected", "no proxy-server holds a tunnel from the agent"),
        Some(tunnel) if tunnel.serving => Verdict::yes("Connected", "a tunnel carries requests"),
        Some(Tunnel { status: Some(AgentStatus { control_only: true, .. }), .. }) => Verdict::no(
            "TLSProfileConflict",
            "the tunnel breaks the agent's TLS profile, so it carries only settings and status",
        ),
        Some(_) => Verdict::no("NotServing", "the agent's only tunnel is starting or closing"),
    }
}

fn settings_applied(spoke: &Spoke, tunnel: Option<&Tunnel>, published: &Published) -> Verdict {
    if let Some(Err(problem)) =
        spoke.spec.tls_profile.as_ref().map(|own| check_profile(own, &published.profile))
    {
        return problem;
    }
    match tunnel.map(|tunnel| answer(spoke, tunnel, published.revision)) {
        None => Verdict::new(None, "NotConnected", "the agent gets its settings when it connects"),
        Some(None) => Verdict::no("Pending", "the agent has not yet acknowledged the current settings"),
        Some(Some("")) => Verdict::yes("Applied", "the agent enforces the current settings"),
        Some(Some(problem)) => Verdict::no("Refused", format!("the agent says: {problem}")),
    }
}

/// The agent would say the same, but a mistake should show while it is away too.
fn check_profile(own: &TlsProfile, central: &Profile) -> Result<Profile, Verdict> {
    let own = Profile::parse(&own.to_data())
        .map_err(|error| Verdict::no("InvalidTLSProfile", format!("spec.tlsProfile is invalid: {error}")))?;
    own.profile.stricter(central).map_err(|error| {
        Verdict::no(
            "TLSProfileConflict",
            format!("spec.tlsProfile conflicts with the central profile: {error}"),
        )
    })
}

/// Parsed and written out again, so that only known names get through.
fn tls(report: &AgentStatus) -> Option<SpokeTls> {
    let data = report.effective_profile.clone()?.data.into_iter().collect();
    let profile = Profile::parse(&data).ok()?.profile;
    Some(SpokeTls {
        effective_profile: TlsProfile::from_data(&profile.to_data()),
        hash: profile.hash(),
        source: plain(&report.profile_source, SHORT_TEXT),
        negotiated: None,
    })
}

fn short(text: &str) -> Option<String> {
    (!text.is_empty()).then(|| plain(text, SHORT_TEXT))
}

#[cfg(test)]
mod tests {
    use spokewire_api::spoke::SpokeSpec;

    use super::*;

    fn reporting(report: AgentStatus) -> Spoke {
        let mut spoke = Spoke::new("edge", SpokeSpec::default());
        spoke.metadata.generation = Some(3);
        let now = Timestamp::now();
        let record = Enrollment { keys: vec!["key".into()], ..Enrollment::issue(&spoke, "secret", now) };
        let agent_version = report.kubernetes_version.clone();
        let tunnel = Tunnel { serving: true, agent_version, status: Some(report), ..Tunnel::default() };
        let published = Published { revision: 7, profile: Profile::default(), access: None };
        spoke.status = Some(desired(&spoke, Some(&record), Some(&tunnel), &published, now));
        spoke
    }

    fn version(fleet_revision: u64, spoke_generation: u64) -> Option<SettingsVersion> {
        Some(SettingsVersion { fleet_revision, spoke_generation })
    }

    #[test]
    fn settings_are_applied_only_at_the_current_version() {
        for (settings_version, reason) in [
            (version(7, 3), "Applied"),
            (version(6, 3), "Pending"),
            (version(7, 2), "Pending"),
            (None, "Pending"),
        ] {
            let spoke = reporting(AgentStatus { settings_version, ..AgentStatus::default() });
            assert_eq!(spoke.condition(SETTINGS_APPLIED).unwrap().reason, reason);
        }
    }

    #[test]
    fn an_agent_can_put_neither_bulk_nor_escapes_in_a_status() {
        let text = "é\u{1b}[2J\n\u{202e}\u{9b}".repeat(1000);
        let spoke = reporting(AgentStatus {
            settings_version: version(7, 3),
            settings_problem: text.clone(),
            effective_profile: Some(Default::default()),
            profile_source: text.clone(),
            kubernetes_version: text.clone(),
            refused_services: vec![text; 500],
            ..AgentStatus::default()
        });
        assert_eq!(spoke.condition(SETTINGS_APPLIED).unwrap().reason, "Refused");
        let json = serde_json::to_string(&spoke.status).unwrap();
        assert!(json.len() < 16_000, "{}", json.len());
        assert!(json.chars().all(|c| c == 'é' || c.is_ascii() && c != '\\'), "{json}");
    }
}
