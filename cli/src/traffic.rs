//! Turns the gateway's running totals into rates.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use serde::Serialize;
use spokewire_api::report::{FleetReport, SpokeReport};

use crate::{gateway::Gateway, hub::Hub};

/// One spoke's traffic between two reports, or the whole fleet's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Rates {
    pub requests_per_second: f64,
    /// Answers with a status of 500 or more.
    pub errors_per_second: f64,
    /// The mean time until a response's headers. Absent with no requests.
    pub latency_seconds: Option<f64>,
    pub bytes_to_spoke_per_second: f64,
    pub bytes_from_spoke_per_second: f64,
    pub open_streams: u64,
    pub round_trip_seconds: Option<f64>,
}

#[derive(Clone, Debug, Serialize)]
pub struct SpokeTraffic {
    pub name: String,
    pub connected: bool,
    #[serde(flatten)]
    pub rates: Rates,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Reading {
    pub replicas: u32,
    pub spokes: Vec<SpokeTraffic>,
}

impl Rates {
    /// A total that fell was restarted, and says nothing about this interval.
    fn between(old: &SpokeReport, new: &SpokeReport, elapsed: Duration) -> Self {
        let rate = |total: fn(&SpokeReport) -> u64| {
            total(new).saturating_sub(total(old)) as f64 / elapsed.as_secs_f64()
        };
        let (requests, waited) =
            (new.requests.saturating_sub(old.requests), new.latency_seconds - old.latency_seconds);
        Self {
            requests_per_second: rate(|report| report.requests),
            errors_per_second: rate(|report| report.errors),
            latency_seconds: (requests > 0 && waited >= 0.0).then(|| waited / requests as f64),
            bytes_to_spoke_per_second: rate(|report| report.bytes_to_spoke),
            bytes_from_spoke_per_second: rate(|report| report.bytes_from_spoke),
            open_streams: new.open_streams,
            round_trip_seconds: new.round_trip_seconds,
        }
    }
}

impl Reading {
    fn between(old: Option<&FleetReport>, new: &FleetReport, elapsed: Duration) -> Self {
        // A replica that starts to answer brings its whole past, which would show as a spike.
        let old = old.filter(|old| old.replicas == new.replicas).into_iter().flat_map(|old| &old.spokes);
        let old: HashMap<&str, &SpokeReport> = old.map(|spoke| (spoke.name.as_str(), spoke)).collect();
        let spoke = |new: &SpokeReport| SpokeTraffic {
            name: new.name.clone(),
            connected: new.connected,
            rates: Rates::between(old.get(new.name.as_str()).unwrap_or(&new), new, elapsed),
        };
        Self { replicas: new.replicas, spokes: new.spokes.iter().map(spoke).collect() }
    }

    pub fn total(&self) -> Rates {
        let sum =
            |part: fn(&Rates) -> f64| self.spokes.iter().fold(0.0, |sum, spoke| sum + part(&spoke.rates));
        let requests_per_second = sum(|rates| rates.requests_per_second);
        let waited = sum(|rates| rates.latency_seconds.unwrap_or(0.0) * rates.requests_per_second);
        Rates {
            requests_per_second,
            errors_per_second: sum(|rates| rates.errors_per_second),
            latency_seconds: (requests_per_second > 0.0).then(|| waited / requests_per_second),
            bytes_to_spoke_per_second: sum(|rates| rates.bytes_to_spoke_per_second),
            bytes_from_spoke_per_second: sum(|rates| rates.bytes_from_spoke_per_second),
            open_streams: self.spokes.iter().map(|spoke| spoke.rates.open_streams).sum(),
            round_trip_seconds: None,
        }
    }
}

pub struct Meter {
    hub: Hub,
    gateway: Option<Gateway>,
    last: Option<(Instant, FleetReport)>,
}

impl Meter {
    pub fn new(hub: Hub) -> Self {
        Self { hub, gateway: None, last: None }
    }

    /// The rates since the last reading; zero in the first. After a failure it looks for the gateway anew.
    pub async fn read(&mut self) -> Result<Reading> {
        let gateway = match self.gateway.take() {
            Some(gateway) => gateway,
            None => Gateway::connect(&self.hub).await?,
        };
        let report = gateway.fleet().await.context("cannot read the fleet's traffic")?;
        self.gateway = Some(gateway);
        let elapsed = self.last.as_ref().map_or(Duration::MAX, |(then, _)| then.elapsed());
        let reading = Reading::between(self.last.as_ref().map(|(_, report)| report), &report, elapsed);
        self.last = Some((Instant::now(), report));
        Ok(reading)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn report(replicas: u32, totals: &[(&str, u64, f64)]) -> FleetReport {
        let spoke = |&(name, requests, latency_seconds): &(&str, u64, f64)| SpokeReport {
            name: name.to_owned(),
            requests,
            latency_seconds,
            ..SpokeReport::default()
        };
        FleetReport { replicas, spokes: totals.iter().map(spoke).collect() }
    }

    fn total(old: &FleetReport, new: &FleetReport) -> (f64, Option<f64>) {
        let total = Reading::between(Some(old), new, Duration::from_secs(2)).total();
        (total.requests_per_second, total.latency_seconds)
    }

    #[test]
    fn the_fleets_latency_is_weighted_by_requests() {
        let (old, new) =
            (report(1, &[("a", 10, 1.0), ("b", 0, 0.0)]), report(1, &[("a", 16, 4.0), ("b", 2, 5.0)]));
        assert_eq!(total(&old, &new), (4.0, Some(1.0)));
    }

    #[test]
    fn a_restart_a_new_replica_or_a_new_spoke_is_no_spike() {
        let old = report(2, &[("a", 100, 9.0)]);
        for new in
            [report(2, &[("a", 3, 1.0)]), report(3, &[("a", 900, 99.0)]), report(2, &[("b", 900, 99.0)])]
        {
            assert_eq!(total(&old, &new), (0.0, None));
        }
    }
}
