//! Measures Spokewire beside direct access and a two-hop HAProxy chain, interleaved in one run.
//!
//! Everything runs on loopback. Spokewire runs as the charts configure it, with real API servers
//! behind its authentication and authorisation.

mod connect;
mod delay;
mod fleet;
mod load;
mod report;
mod scenario;
mod servers;
mod stand;
mod usage;

use std::{num::NonZeroUsize, path::PathBuf, time::Duration};

use anyhow::Result;
use clap::Parser;
use spokewire_cli::{output, wait};
use spokewire_runtime::shutdown::Shutdown;

use crate::{
    report::{Report, Row},
    scenario::SCENARIOS,
    stand::Stand,
};

#[derive(Parser)]
struct Options {
    /// Runs only the scenarios with these names.
    scenarios: Vec<String>,
    /// How often each route runs each scenario. The median is reported.
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u8).range(1..=50))]
    rounds: u8,
    /// How long each run lasts, in whole seconds.
    #[arg(long, default_value = "2s", value_parser = wait::duration)]
    duration: Duration,
    /// Also writes the figures to this file as JSON.
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    /// A folder with konnectivity's proxy-server and proxy-agent, to measure those too.
    #[arg(long, value_name = "DIR")]
    peers: Option<PathBuf>,
    /// Measures a hub with this many simulated spokes instead.
    #[arg(long, value_name = "SPOKES", exclusive = true)]
    fleet: Option<NonZeroUsize>,
    /// Prints each route's URL and headers, and keeps everything running for a profiler.
    #[arg(long)]
    hold: bool,
}

#[tokio::main]
async fn main() -> Result<()> {
    let (options, shutdown) = (Options::parse(), Shutdown::on_signals()?);
    if let Some(unknown) = options.scenarios.iter().find(|name| !SCENARIOS.iter().any(|it| it.name == *name))
    {
        let known: Vec<_> = SCENARIOS.iter().map(|scenario| scenario.name).collect();
        anyhow::bail!("there is no scenario {unknown:?}; there are {}", known.join(", "));
    }
    tokio::select! {
        outcome = run(options) => outcome,
        () = shutdown.requested() => Ok(()),
    }
}

async fn run(options: Options) -> Result<()> {
    spokewire_runtime::process::raise_open_file_limit();
    if let Some(size) = options.fleet {
        return fleet::run(size.get()).await;
    }
    let stand = Stand::start(options.peers.as_deref()).await?;
    if options.hold {
        stand.routes.iter().try_for_each(|route| output::line(format_args!("{route:?}")))?;
        return std::future::pending().await;
    }
    let mut report = Report::new(&stand).await?;
    for scenario in SCENARIOS
        .iter()
        .filter(|it| options.scenarios.is_empty() || options.scenarios.iter().any(|name| name == it.name))
    {
        output::note(scenario.title);
        let routes: Vec<_> = stand.routes.iter().filter(|route| route.setup == scenario.setup).collect();
        let mut samples = vec![Vec::new(); routes.len()];
        for round in 0..usize::from(options.rounds) {
            // Each round starts with another route, so that none always follows the same one.
            for index in (0..routes.len()).map(|offset| (round + offset) % routes.len()) {
                samples[index].push(scenario.run(&stand, routes[index], options.duration).await?);
            }
        }
        report.rows.push(Row::new(scenario, routes.iter().map(|route| route.way).zip(samples)));
    }
    if let Some(file) = &options.json {
        std::fs::write(file, serde_json::to_string_pretty(&report)?)?;
    }
    output::print(&report)
}
