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

#[cfg(test)]
mod tests {
    use std::{
        io::Read,
        time::{Duration, UNIX_EPOCH},
    };

    use http::{HeaderMap, header};
    use http_body_util::BodyExt;

    use super::*;
    use crate::tls::Profile;

    fn value(text: &str, name: &str) -> f64 {
        let line = text.lines().find(|line| line.starts_with(&format!("spokewire_{name}{{")));
        line.and_then(|line| line.rsplit(' ').next()?.parse().ok())
            .unwrap_or_else(|| panic!("no {name} in {text}"))
    }

    #[test]
    fn every_series_is_prefixed_and_labelled() {
        let text = encode(&registry("agent"));
        for line in text.lines().filter(|line| !line.starts_with('#')) {
            assert!(line.starts_with("spokewire_"), "{line}");
            assert!(line.contains(&format!(r#"component="agent",version="{VERSION}""#)), "{line}");
        }
        assert_eq!((value(&text, "up"), value(&text, "build_info")), (1.0, 1.0));
        assert!((1e6..1e10).contains(&value(&text, "process_resident_memory_bytes")));
        assert!((3.0..value(&text, "process_max_fds")).contains(&value(&text, "process_open_fds")));
        assert!(value(&text, "process_cpu_seconds_total") < 3600.0);
    }

    #[test]
    fn replaced_tls_state_leaves_no_series() {
        let mut registry = registry("agent");
        let state = TlsState::register(&mut registry);
        state.set_profile(&Profile::default());
        state.set_expiry("old", Some(UNIX_EPOCH));
        state.set_profile(&Profile::any_tls13());
        state.set_expiry("old", None);
        state.set_expiry("new", Some(UNIX_EPOCH + Duration::from_secs(42)));
        let text = encode(&registry);
        assert!(text.contains(&Profile::any_tls13().hash()) && !text.contains(&Profile::default().hash()));
        assert!(!text.contains(r#"certificate="old""#));
        assert_eq!(value(&text, "certificate_expiry_timestamp_seconds"), 42.0);
    }

    #[tokio::test]
    async fn a_scrape_is_compressed_only_when_asked() {
        for (accepted, compressed) in [("br, gzip", true), ("identity", false), ("gzip;q=0", false)] {
            let headers = HeaderMap::from_iter([(header::ACCEPT_ENCODING, accepted.parse().unwrap())]);
            let (head, body) = response(&headers, || "up 1\n".into()).await.into_parts();
            let mut body = body.collect().await.unwrap().to_bytes().to_vec();
            assert_eq!(head.headers.contains_key(header::CONTENT_ENCODING), compressed);
            if compressed {
                flate2::read::GzDecoder::new(std::mem::take(&mut body).as_slice())
                    .read_to_end(&mut body)
                    .unwrap();
            }
            assert_eq!(body, b"up 1\n");
        }
    }
}
