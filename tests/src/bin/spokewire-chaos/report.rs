//! What happened, as Markdown tables.

use std::{collections::BTreeMap, fmt, time::Duration};

use parking_lot::Mutex;

use crate::load::Call;

/// Enough of an error to tell its kind.
const CAUSE_LENGTH: usize = 220;

#[derive(Default)]
pub struct Report(Mutex<Tallies>);

#[derive(Default)]
struct Tallies {
    calls: BTreeMap<Call, Calls>,
    faults: BTreeMap<&'static str, Faults>,
    /// Takes the blame for what fails until the next begins.
    current: Option<&'static str>,
    /// So that each fault prints only its first failure.
    explained: bool,
    violations: usize,
}

#[derive(Default)]
struct Calls {
    succeeded: usize,
    failed: usize,
    bytes: usize,
}

#[derive(Default)]
struct Faults {
    injected: usize,
    failed_calls: usize,
    longest_recovery: Duration,
}

impl Tallies {
    fn fault(&mut self) -> &mut Faults {
        self.faults.entry(self.current.unwrap_or("none")).or_default()
    }
}

impl Report {
    pub fn begin(&self, fault: &'static str) {
        let mut tallies = self.0.lock();
        (tallies.current, tallies.explained) = (Some(fault), false);
        tallies.fault().injected += 1;
    }

    pub fn recovered(&self, after: Duration) {
        let mut tallies = self.0.lock();
        tallies.fault().longest_recovery = after.max(tallies.fault().longest_recovery);
    }

    pub fn succeeded(&self, call: Call, bytes: usize) {
        let mut tallies = self.0.lock();
        let calls = tallies.calls.entry(call).or_default();
        calls.succeeded += 1;
        calls.bytes += bytes;
    }

    pub fn failed(&self, call: Call, error: &anyhow::Error) {
        let mut tallies = self.0.lock();
        tallies.calls.entry(call).or_default().failed += 1;
        tallies.fault().failed_calls += 1;
        if !std::mem::replace(&mut tallies.explained, true) {
            println!("           first to fail: {call:?}: {:.CAUSE_LENGTH$}", format!("{error:#}"));
        }
    }

    pub fn violation(&self, what: String) {
        println!("VIOLATION: {what}");
        self.0.lock().violations += 1;
    }

    pub fn has_violations(&self) -> bool {
        self.0.lock().violations > 0
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let tallies = self.0.lock();
        writeln!(f, "\n| call | succeeded | failed visibly | MiB checked |\n|---|---|---|---|")?;
        for (call, Calls { succeeded, failed, bytes }) in &tallies.calls {
            writeln!(f, "| {call:?} | {succeeded} | {failed} | {} |", bytes >> 20)?;
        }
        writeln!(f, "\n| fault | times | calls that failed | longest recovery |\n|---|---|---|---|")?;
        for (name, Faults { injected, failed_calls, longest_recovery }) in &tallies.faults {
            writeln!(
                f,
                "| {name} | {injected} | {failed_calls} | {:.1} s |",
                longest_recovery.as_secs_f64()
            )?;
        }
        writeln!(f, "\nwrong answers, repeated writes and hangs: {}", tallies.violations)
    }
}
