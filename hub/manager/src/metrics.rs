//! What the manager reports of its own work.

use prometheus_client::{
    metrics::{counter::Counter, family::Family, gauge::Gauge, histogram::Histogram},
    registry::Registry,
};

use crate::failure::{Failure, Stage};

/// A metric with one label.
pub type Labelled<M> = Family<[(&'static str, String); 1], M>;

const OPERAND: (&str, &str) = ("operand", "proxy-server");

pub fn histograms(new: fn() -> Histogram) -> Labelled<Histogram> {
    Family::new_with_constructor(new)
}

pub fn seconds() -> Labelled<Histogram> {
    histograms(|| Histogram::new([0.001, 0.01, 0.05, 0.25, 1.0, 5.0, 30.0]))
}

/// Why the proxy-servers' pods were replaced.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Trigger {
    Create,
    Image,
    Config,
    Tls,
}

impl Trigger {
    pub fn name(self) -> &'static str {
        match self {
            Self::Create => "create",
            Self::Image => "image",
            Self::Config => "config",
            Self::Tls => "tls",
        }
    }
}

/// The gauges that only the leader can know. On a standby they have no series.
type LeaderGauge = Family<Vec<(&'static str, String)>, Gauge>;

pub struct Metrics {
    pub leader: Gauge,
    pub reconcile_seconds: Histogram,
    errors: Family<[(&'static str, &'static str); 1], Counter>,
    rollouts: Family<[(&'static str, &'static str); 2], Counter>,
    operand_ready: LeaderGauge,
    applied_config: LeaderGauge,
    profile_valid: LeaderGauge,
    spokes: LeaderGauge,
}

impl Metrics {
    pub fn register(registry: &mut Registry) -> Self {
        let metrics = Self {
            leader: Gauge::default(),
            reconcile_seconds: Histogram::new([0.01, 0.05, 0.1, 0.25, 1.0, 5.0, 30.0]),
            errors: Family::default(),
            rollouts: Family::default(),
            operand_ready: Family::default(),
            applied_config: Family::default(),
            profile_valid: Family::default(),
            spokes: Family::default(),
        };
        // A counter that first appears at 1 shows no increase.
        for (_, stage) in Stage::NAMES {
            metrics.errors.get_or_create(&[("reason", stage)]).inc_by(0);
        }
        for trigger in [Trigger::Create, Trigger::Image, Trigger::Config, Trigger::Tls] {
            metrics.rollouts.get_or_create(&[OPERAND, ("trigger", trigger.name())]).inc_by(0);
        }
        registry.register("leader", "1 on the manager that holds the Lease", metrics.leader.clone());
        let help = "How long it took to reconcile the ProxyConfiguration";
        registry.register("reconcile_duration_seconds", help, metrics.reconcile_seconds.clone());
        registry.register("reconcile_errors", "Failures, by the stage that failed", metrics.errors.clone());
        let help = "Applied changes that replace the operand's pods";
        registry.register("operand_rollouts", help, metrics.rollouts.clone());
        for (name, help, gauge) in [
            ("operand_ready", "1 if every replica is up to date and available", &metrics.operand_ready),
            (
                "applied_config_info",
                "The hash of the objects and Secrets last applied",
                &metrics.applied_config,
            ),
            ("tls_profile_valid", "0 while ocm-tls-profile is invalid or deleted", &metrics.profile_valid),
            ("fleet_spokes", "How many Spokes there are, are connected, and have converged", &metrics.spokes),
        ] {
            registry.register(name, help, gauge.clone());
        }
        metrics
    }

    /// Logs the failure, and counts it.
    pub fn failed(&self, failure: &Failure) {
        let stage = failure.stage.name();
        tracing::warn!(stage, "{failure}");
        self.errors.get_or_create(&[("reason", stage)]).inc();
    }

    pub fn rolled_out(&self, trigger: Trigger) {
        self.rollouts.get_or_create(&[OPERAND, ("trigger", trigger.name())]).inc();
    }

    pub fn set_operand_ready(&self, ready: bool) {
        self.operand_ready.get_or_create(&vec![(OPERAND.0, OPERAND.1.into())]).set(ready.into());
    }

    pub fn set_applied_config(&self, hash: String) {
        let labels = vec![("hash", hash)];
        if self.applied_config.get(&labels).is_none() {
            self.applied_config.clear();
            self.applied_config.get_or_create(&labels).set(1);
        }
    }

    pub fn set_profile_valid(&self, valid: bool) {
        self.profile_valid.get_or_create(&Vec::new()).set(valid.into());
    }

    pub fn set_spokes(&self, state: &str, count: u32) {
        self.spokes.get_or_create(&vec![("state", state.into())]).set(count.into());
    }

    pub fn step_down(&self) {
        self.leader.set(0);
        for gauge in [&self.operand_ready, &self.applied_config, &self.profile_valid, &self.spokes] {
            gauge.clear();
        }
    }
}
