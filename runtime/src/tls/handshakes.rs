//! Counts TLS handshakes.

use prometheus_client::{
    encoding::EncodeLabelSet,
    metrics::{counter::Counter, family::Family},
    registry::Registry,
};

use super::Negotiated;

#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
struct Labels {
    listener: &'static str,
    /// Not `version`, which every series carries for the program's own.
    tls_version: &'static str,
    outcome: &'static str,
}

#[derive(Clone, Debug, Default)]
pub struct Handshakes(Family<Labels, Counter>);

impl Handshakes {
    pub fn register(registry: &mut Registry) -> Self {
        let handshakes = Self::default();
        let help = "TLS handshakes, by listener or destination, version and outcome";
        registry.register("tls_handshakes", help, handshakes.0.clone());
        handshakes
    }

    /// `None` records a failure.
    pub fn record(&self, listener: &'static str, negotiated: Option<Negotiated>) {
        let (tls_version, outcome) =
            negotiated.map_or(("none", "failure"), |negotiated| (negotiated.version().name(), "success"));
        self.0.get_or_create(&Labels { listener, tls_version, outcome }).inc();
    }
}
