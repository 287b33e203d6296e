//! The metrics that every process exports, and the port that serves them.

mod endpoint;
mod process;
mod tls_state;

use std::{borrow::Cow, fmt};

use prometheus_client::{
    encoding::{DescriptorEncoder, EncodeGaugeValue, prometheus_text},
    metrics::{MetricType, gauge::ConstGauge},
    registry::Registry,
};

pub use endpoint::{Endpoint, response};
pub use tls_state::TlsState;

use crate::process::VERSION;

/// Of what [`encode`] writes.
pub const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

/// A registry whose series start with `spokewire_` and carry `component` and `version`.
pub fn registry(component: &'static str) -> Registry {
    let labels = [("component", component), ("version", VERSION)];
    let labels = labels.into_iter().map(|(name, value)| (Cow::Borrowed(name), Cow::Borrowed(value)));
    let mut registry = Registry::with_prefix_and_labels("spokewire", labels);
    registry.register("build_info", "Always 1; the labels say what is running", ConstGauge::new(1));
    registry.register("up", "1 while the process runs", ConstGauge::new(1));
    registry.register_collector(Box::new(process::Usage::new()));
    registry
}

/// In Prometheus's text format, which every scraper and `promtool` read.
pub fn encode(registry: &Registry) -> String {
    let mut text = String::new();
    if prometheus_text::encode(&mut text, registry).is_err() {
        tracing::error!("a metric could not be encoded, so those after it are missing");
        text.truncate(text.rfind('\n').map_or(0, |end| end + 1));
    }
    text
}

/// Writes one gauge from a collector, with a series for each of `series`.
pub fn encode_gauges<'a, const N: usize>(
    encoder: &mut DescriptorEncoder<'_>,
    name: &str,
    help: &str,
    series: impl IntoIterator<Item = ([(&'a str, &'a str); N], impl EncodeGaugeValue)>,
) -> fmt::Result {
    let mut gauge = encoder.encode_descriptor(name, help, None, MetricType::Gauge)?;
    series.into_iter().try_for_each(|(labels, value)| gauge.encode_family(&labels)?.encode_gauge(&value))
}

/// As Prometheus writes times.
pub fn unix_seconds(time: std::time::SystemTime) -> u64 {
    time.duration_since(std::time::UNIX_EPOCH).unwrap_or_default().as_secs()
}
