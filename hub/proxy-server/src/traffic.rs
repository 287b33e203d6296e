//! What this replica's callers have sent to one spoke. A request that is forwarded counts only where it
//! entered, so the replicas' figures add up.

use std::{
    array,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    time::Duration,
};

use http::StatusCode;
use spokewire_runtime::status;

/// The upper bounds of the latency histograms, in seconds.
pub const LATENCY_BUCKETS: [f64; 9] = [0.001, 0.005, 0.025, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0];

#[derive(Default)]
pub struct Count(AtomicU64);

impl Count {
    /// Returns the count before.
    pub fn add(&self, amount: usize) -> u64 {
        self.0.fetch_add(amount as u64, Relaxed)
    }

    pub fn decrement(&self) {
        self.0.fetch_sub(1, Relaxed);
    }

    pub fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

#[derive(Default)]
pub struct Traffic {
    /// By [`status::CLASSES`].
    pub requests: [Count; 5],
    latency_nanos: Count,
    /// By [`LATENCY_BUCKETS`], and then the rest.
    latencies: [Count; LATENCY_BUCKETS.len() + 1],
    pub bytes_to_spoke: Count,
    pub bytes_from_spoke: Count,
    pub open_streams: Count,
    pub connects: Count,
}

impl Traffic {
    pub fn answered(&self, code: StatusCode, latency: Duration) {
        self.requests[status::class(code)].add(1);
        self.latency_nanos.add(latency.as_nanos() as usize);
        self.latencies[LATENCY_BUCKETS.partition_point(|&bound| bound < latency.as_secs_f64())].add(1);
    }

    pub fn latency_seconds(&self) -> f64 {
        self.latency_nanos.get() as f64 / 1e9
    }

    /// Each bucket's bound and its own count.
    pub fn histogram(&self) -> [(f64, u64); LATENCY_BUCKETS.len() + 1] {
        array::from_fn(|index| {
            (LATENCY_BUCKETS.get(index).copied().unwrap_or(f64::MAX), self.latencies[index].get())
        })
    }
}
