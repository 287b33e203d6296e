//! Runs a hub and three spokes on loopback under checked load, and breaks things at random.
//!
//! Requests may fail. None may get a wrong answer or hang, and afterwards nothing may have leaked.

mod faults;
mod load;
mod report;
mod stand;

use std::{process::ExitCode, sync::Arc, time::Duration};

use clap::Parser;
use futures::future::{join_all, try_join_all};
use rand::{RngExt, SeedableRng, rngs::StdRng};
use spokewire_tests::{Footprint, Must};
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use crate::{faults::Deck, report::Report, stand::Stand};

/// Lets buffers and caches reach their working size before memory is measured.
const WARM_UP: Duration = Duration::from_secs(3);

#[derive(Parser)]
struct Options {
    /// How long to go on injecting faults
    #[arg(long, default_value = "5m", value_parser = humantime::parse_duration)]
    duration: Duration,
    /// Fixes the faults, their order and their lengths [default: random]
    #[arg(long)]
    seed: Option<u64>,
}

#[tokio::main]
async fn main() -> ExitCode {
    let Options { duration, seed } = Options::parse();
    let seed = seed.unwrap_or_else(|| rand::random::<u32>().into());
    println!("seed {seed}; repeat with --seed {seed} --duration {}s", duration.as_secs());
    let mut random = StdRng::seed_from_u64(seed);
    let (stand, report) = (Arc::new(Stand::start().await), Arc::new(Report::default()));
    let processes = stand.processes();
    let footprints = || try_join_all(processes.iter().map(|process| Footprint::of(process)));
    let mut baselines = footprints().await.must();

    let stop = CancellationToken::new();
    let load = load::spawn(&stand, &report, &mut random, &stop);
    sleep(WARM_UP).await;
    for (baseline, warm) in baselines.iter_mut().zip(footprints().await.must()) {
        baseline.memory_mib = warm.memory_mib;
    }

    let (started, mut deck) = (Instant::now(), Deck::new(random.random(), duration));
    while started.elapsed() < duration && !report.has_violations() {
        let faults = deck.draw();
        let names = Vec::from_iter(faults.iter().map(ToString::to_string)).join(" and ");
        println!("{:5} s  {names}", started.elapsed().as_secs());
        report.begin(if let [one] = &faults[..] { one.kind.name() } else { "two at once" });
        join_all(faults.iter().map(|fault| fault.inject(&stand))).await;
        let healed = Instant::now();
        stand.recovered().await;
        report.recovered(healed.elapsed());
        sleep(deck.calm()).await;
    }
    stop.cancel();
    try_join_all(load).await.must();
    stand.origins.iter().flat_map(|origin| origin.bad_writes()).for_each(|write| report.violation(write));
    print!("{report}");

    println!("\n| process | before | after |\n|---|---|---|");
    for (process, baseline) in processes.iter().zip(baselines) {
        println!("| {} | {baseline} | {} |", process.name, baseline.regained_by(process).await);
    }
    let passed = !report.has_violations();
    println!("\nseed {seed} {}", if passed { "passed" } else { "FAILED" });
    if passed { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
