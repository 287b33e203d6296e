//! The TLS profile in force, and when certificates expire.

use std::{collections::BTreeMap, fmt, sync::Arc, time::SystemTime};

use parking_lot::Mutex;
use prometheus_client::{collector::Collector, encoding::DescriptorEncoder, registry::Registry};

use super::{encode_gauges, unix_seconds};
use crate::tls::Profile;

/// Encoded at each scrape, so a profile or certificate that was replaced leaves no series behind.
#[derive(Clone, Debug, Default)]
pub struct TlsState(Arc<Mutex<State>>);

#[derive(Debug, Default)]
struct State {
    profile: Option<Profile>,
    expiries: BTreeMap<String, SystemTime>,
}

impl TlsState {
    pub fn register(registry: &mut Registry) -> Self {
        let state = Self::default();
        registry.register_collector(Box::new(state.clone()));
        state
    }

    pub fn set_profile(&self, profile: &Profile) {
        self.0.lock().profile = Some(profile.clone());
    }

    /// `None` removes the certificate's series.
    pub fn set_expiry(&self, certificate: &str, expires: Option<SystemTime>) {
        let expiries = &mut self.0.lock().expiries;
        match expires {
            Some(expires) => expiries.insert(certificate.to_owned(), expires),
            None => expiries.remove(certificate),
        };
    }
}

impl Collector for TlsState {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        let state = self.0.lock();
        if let Some(profile) = &state.profile {
            let hash = profile.hash();
            let labels =
                [("type", profile.kind()), ("min_version", profile.min_version().name()), ("hash", &hash)];
            encode_gauges(&mut encoder, "tls_profile_info", "The TLS profile in force.", [(labels, 1)])?;
        }
        let expiries =
            state.expiries.iter().map(|(name, time)| ([("certificate", name.as_str())], unix_seconds(*time)));
        encode_gauges(
            &mut encoder,
            "certificate_expiry_timestamp_seconds",
            "When each certificate expires.",
            expiries,
        )
    }
}
