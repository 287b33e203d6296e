//! The JSON that the gateway serves under `/_fleet`. Text in it may come from a spoke.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// `GET` answers with a [`FleetReport`], to callers who may list Spokes.
pub const FLEET_PATH: &str = "/_fleet";
/// `POST` takes a [`TrialRequest`] and answers with a [`TrialReport`], to callers who may patch Spokes.
pub const TLS_TRIAL_PATH: &str = "/_fleet/tls-trial";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct FleetReport {
    /// How many replicas' figures are summed here.
    pub replicas: u32,
    /// Every registered Spoke, by name.
    pub spokes: Vec<SpokeReport>,
}

/// The totals run from each replica's start, so they fall when a replica goes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SpokeReport {
    pub name: String,
    pub connected: bool,
    pub requests: u64,
    /// Answers with a status of 500 or more.
    pub errors: u64,
    /// The sum over all requests of the time until the response's headers.
    pub latency_seconds: f64,
    pub bytes_to_spoke: u64,
    pub bytes_from_spoke: u64,
    pub open_streams: u64,
    pub connects: u64,
    pub round_trip_seconds: Option<f64>,
}

/// Asks what a TLS profile would break.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TrialRequest {
    /// In the keys and values of the ConfigMap.
    pub profile: BTreeMap<String, String>,
    /// Tries it as these Spokes' `spec.tlsProfile`. With none, tries it as the central profile.
    #[serde(default)]
    pub spokes: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TrialReport {
    /// Handshakes with the gateway's callers in the last hour or two.
    pub caller_handshakes: u64,
    pub failing_caller_handshakes: u64,
    pub spokes: Vec<SpokeTrial>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SpokeTrial {
    pub name: String,
    /// Whether the agent answered. If not, `problem` says why.
    pub answered: bool,
    /// Why it could not follow.
    pub problem: Option<String>,
    pub services: Vec<ServiceTrial>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ServiceTrial {
    /// NAMESPACE/SERVICE:PORT
    pub service: String,
    pub recent_handshakes: u64,
    /// Why a handshake under the profile failed.
    pub problem: Option<String>,
}
