//! The proxy-server's metrics. Those of a spoke are read from its entry at each scrape, so they go when
//! the Spoke goes.

mod agents;

use std::{fmt, sync::Arc, time::Duration};

pub use agents::spoke_routes;
use prometheus_client::{
    collector::Collector,
    encoding::{DescriptorEncoder, NoLabelSet},
    metrics::{MetricType, counter::Counter, family::Family, histogram::Histogram},
    registry::Registry,
};
use spokewire_proto::v1::{AgentStatus, admission::Verdict};
use spokewire_runtime::{metrics::encode_gauges, status, tls::Negotiated};

use crate::{
    Hub,
    directory::Entry,
    traffic::{LATENCY_BUCKETS, Traffic},
};

type Labelled = Family<[(&'static str, &'static str); 1], Counter>;

pub struct Metrics {
    latency: Histogram,
    refusals: Labelled,
    admissions: Labelled,
}

impl Metrics {
    pub fn register(registry: &mut Registry) -> Self {
        let metrics = Self {
            latency: Histogram::new(LATENCY_BUCKETS),
            refusals: Family::default(),
            admissions: Family::default(),
        };
        registry.register(
            "gateway_request_duration_seconds",
            "Time until a response's headers, over all spokes",
            metrics.latency.clone(),
        );
        registry.register(
            "gateway_refusals",
            "Requests that the hub answered itself",
            metrics.refusals.clone(),
        );
        registry.register("tunnel_admissions", "Verdicts on agents that dialled", metrics.admissions.clone());
        metrics
    }

    pub fn answered(&self, latency: Duration) {
        self.latency.observe(latency.as_secs_f64());
    }

    pub fn refused(&self, reason: &'static str) {
        self.refusals.get_or_create(&[("reason", reason)]).inc();
    }

    pub fn admission(&self, verdict: Verdict) {
        let verdict = match verdict {
            Verdict::Admitted => "admitted",
            Verdict::UnknownKey => "unknown_key",
            Verdict::Suspended => "suspended",
            Verdict::TryAnother | Verdict::Unspecified => "try_another",
        };
        self.admissions.get_or_create(&[("verdict", verdict)]).inc();
    }
}

pub fn register_fleet(registry: &mut Registry, hub: Arc<Hub>) {
    registry.register_collector(Box::new(FleetCollector(hub)));
}

struct FleetCollector(Arc<Hub>);

impl fmt::Debug for FleetCollector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("FleetCollector")
    }
}

impl Collector for FleetCollector {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let (hub, entries) = (&self.0, self.0.directory.all());
        let none: [(&str, &str); 0] = [];
        let held = entries.iter().filter(|entry| entry.summary().is_some()).count();
        encode_gauges(
            &mut encoder,
            "replica_spokes",
            "Spokes with a tunnel to this replica",
            [(none, held as i64)],
        )?;
        encode_gauges(
            &mut encoder,
            "replica_peers",
            "Other replicas that this one is linked to",
            [(none, hub.peers.links().len() as i64)],
        )?;
        encode_gauges(
            &mut encoder,
            "buffered_bytes",
            "Bytes held for slow readers",
            [(none, hub.budget.held() as i64)],
        )?;
        encoder
            .encode_descriptor(
                "stalled_stream_resets",
                "Streams reset to stay within the buffer budget",
                None,
                MetricType::Counter,
            )?
            .encode_counter::<NoLabelSet, _, u64>(&hub.budget.resets(), None)?;
        self.encode_state(&mut encoder, &entries)?;
        self.encode_traffic(&mut encoder, &entries)
    }
}

impl FleetCollector {
    fn encode_state(&self, encoder: &mut DescriptorEncoder, entries: &[Arc<Entry>]) -> fmt::Result {
        let fleet = self.0.fleet();
        let states: Vec<_> = entries
            .iter()
            .map(|entry| {
                let tunnel = self.0.tunnel(entry);
                let status = tunnel.as_ref().and_then(|tunnel| tunnel.status.as_ref());
                let current = status
                    .filter(|status| status.settings_version == Some(fleet.version_for(&entry.record())));
                let enforces =
                    |status: &AgentStatus| status.profile_source != "last-good" && !status.control_only;
                // The hub's own observation, whatever the agent says.
                let negotiated = tunnel.as_ref().and_then(|tunnel| tunnel.negotiated.as_ref());
                let negotiated =
                    negotiated.and_then(|it| Negotiated::from_names(&it.cipher_suite, &it.group));
                let conforms =
                    fleet.profile.as_ref().zip(negotiated).is_some_and(|(profile, it)| profile.allows(&it));
                let serving = tunnel.as_ref().is_some_and(|tunnel| tunnel.serving);
                [
                    serving,
                    current.is_some_and(|status| status.settings_problem.is_empty()),
                    conforms && current.is_some_and(enforces),
                ]
            })
            .collect();
        let flags = [
            ("spoke_connected", "Whether any replica has a tunnel to the spoke that carries requests"),
            ("spoke_settings_applied", "Whether the agent has all of its current settings in force"),
            (
                "spoke_tls_profile_converged",
                "Whether the agent and its tunnel follow the current TLS profile",
            ),
        ];
        for (index, (name, help)) in flags.into_iter().enumerate() {
            encode_gauges(
                encoder,
                name,
                help,
                entries.iter().zip(&states).map(|(entry, state)| (label(entry), i64::from(state[index]))),
            )?;
        }
        let suspended = entries.iter().filter(|entry| entry.record().spec.suspended);
        let help = "1 for each suspended spoke, and absent for the others";
        encode_gauges(encoder, "spoke_suspended", help, suspended.map(|entry| (label(entry), 1)))?;
        let round_trips =
            entries.iter().filter_map(|entry| Some((label(entry), entry.summary()?.1.as_secs_f64())));
        encode_gauges(
            encoder,
            "spoke_round_trip_seconds",
            "The last round trip of this replica's tunnel",
            round_trips,
        )
    }

    fn encode_traffic(&self, encoder: &mut DescriptorEncoder, entries: &[Arc<Entry>]) -> fmt::Result {
        let open = entries.iter().map(|entry| (label(entry), entry.traffic.open_streams.get() as i64));
        encode_gauges(encoder, "spoke_open_streams", "Requests, watches and sessions in progress", open)?;
        let mut counter = |name, help, value: fn(&Traffic) -> f64| {
            let mut family = encoder.encode_descriptor(name, help, None, MetricType::Counter)?;
            entries.iter().try_for_each(|entry| {
                family
                    .encode_family(&label(entry))?
                    .encode_counter::<NoLabelSet, _, f64>(&value(&entry.traffic), None)
            })
        };
        counter("spoke_connects", "Tunnels that the spoke has opened to this replica", |it| {
            it.connects.get() as f64
        })?;
        counter("spoke_sent_bytes", "Body bytes sent to the spoke", |it| it.bytes_to_spoke.get() as f64)?;
        counter("spoke_received_bytes", "Body bytes received from the spoke", |it| {
            it.bytes_from_spoke.get() as f64
        })?;
        counter(
            "spoke_response_wait_seconds",
            "Time until responses' headers, summed",
            Traffic::latency_seconds,
        )?;

        let mut requests = encoder.encode_descriptor(
            "spoke_requests",
            "Requests for the spoke, by status class",
            None,
            MetricType::Counter,
        )?;
        for entry in entries {
            for (class, count) in status::CLASSES.into_iter().zip(&entry.traffic.requests) {
                let labels = [("spoke", entry.name.as_str()), ("class", class)];
                requests.encode_family(&labels)?.encode_counter::<NoLabelSet, _, u64>(&count.get(), None)?;
            }
        }
        if self.0.fleet().settings.per_spoke_histograms {
            let help = "Time until a response's headers";
            let mut family = encoder.encode_descriptor(
                "spoke_request_duration_seconds",
                help,
                None,
                MetricType::Histogram,
            )?;
            for entry in entries {
                let buckets = entry.traffic.histogram();
                let count = buckets.iter().map(|(_, count)| count).sum();
                family.encode_family(&label(entry))?.encode_histogram::<NoLabelSet>(
                    entry.traffic.latency_seconds(),
                    count,
                    &buckets,
                    None,
                )?;
            }
        }
        Ok(())
    }
}

fn label(entry: &Entry) -> [(&str, &str); 1] {
    [("spoke", &entry.name)]
}
