use prometheus_client::{
    encoding::EncodeLabelSet,
    metrics::{counter::Counter, family::Family, gauge::Gauge},
    registry::Registry,
};

#[derive(Clone, Default)]
pub struct Metrics {
    pub tunnels: Gauge,
    pub dials: Family<[(&'static str, &'static str); 1], Counter>,
    pub open_streams: Gauge,
    requests: Family<Answered, Counter>,
    errors: Family<[(&'static str, &'static str); 2], Counter>,
    pub settings_applied: Gauge,
    profile_source: Family<[(&'static str, String); 1], Gauge>,
}

#[derive(Clone, Debug, Hash, PartialEq, Eq, EncodeLabelSet)]
struct Answered {
    target: &'static str,
    class: &'static str,
}

impl Metrics {
    pub fn register(registry: &mut Registry) -> Self {
        let metrics = Self::default();
        let Self { tunnels, dials, open_streams, requests, errors, settings_applied, profile_source } =
            metrics.clone();
        let registry = registry.sub_registry_with_prefix("agent");
        registry.register("tunnels", "Open tunnels to the hub", tunnels);
        registry.register("tunnel_dials", "Attempts to open a tunnel", dials);
        registry.register("open_streams", "Requests, watches and sessions in progress", open_streams);
        registry.register("upstream_requests", "Answers from the API server and from Services", requests);
        registry.register("upstream_errors", "Requests that the agent refused or could not deliver", errors);
        registry.register(
            "settings_applied",
            "Whether all of the hub's settings are in force",
            settings_applied,
        );
        registry.register("tls_profile_source", "Which profiles shaped the one in force", profile_source);
        metrics
    }

    pub fn answered(&self, target: &'static str, status: http::StatusCode) {
        let class = spokewire_runtime::status::CLASSES[spokewire_runtime::status::class(status)];
        self.requests.get_or_create(&Answered { target, class }).inc();
    }

    pub fn failed(&self, target: &'static str, reason: &'static str) {
        self.errors.get_or_create(&[("target", target), ("reason", reason)]).inc();
    }

    pub fn set_profile_source(&self, source: &str) {
        self.profile_source.clear();
        self.profile_source.get_or_create(&[("source", source.to_owned())]).set(1);
    }
}
