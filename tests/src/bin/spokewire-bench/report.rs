//! The figures, as a Markdown table and as JSON.

use std::fmt;

use anyhow::Result;
use serde::Serialize;

use crate::{
    scenario::{Figure, Sample, Scenario},
    stand::{Setup, Stand, Way},
    usage,
};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    /// Each way's proxies before any load, in MiB.
    idle_memory: Vec<(Way, Vec<f64>)>,
    pub rows: Vec<Row>,
}

#[derive(Serialize)]
pub struct Row {
    name: &'static str,
    title: &'static str,
    unit: Figure,
    cells: Vec<Cell>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Cell {
    way: Way,
    median: f64,
    /// The range of the runs, as a part of the median.
    spread: f64,
    /// Microseconds for each request, or for a throughput seconds for each GB.
    cpu: f64,
    /// The most that each proxy held after a run, in MiB.
    memory: Vec<f64>,
}

impl Report {
    pub fn new(stand: &Stand) -> Result<Self> {
        let proxied = stand.routes.iter().filter(|route| route.setup == Setup::Api && !route.pids.is_empty());
        let memory = |pids: &[u32]| pids.iter().map(|&pid| usage::resident_mib(pid)).collect::<Result<_>>();
        let idle_memory =
            proxied.map(|route| Ok((route.way, memory(&route.pids)?))).collect::<Result<_>>()?;
        Ok(Self { idle_memory, rows: Vec::new() })
    }
}

impl Row {
    pub fn new(scenario: &Scenario, samples: impl Iterator<Item = (Way, Vec<Sample>)>) -> Self {
        let cells = samples.map(|(way, samples)| {
            let sorted = |field: fn(&Sample) -> f64| {
                let mut values: Vec<_> = samples.iter().map(field).collect();
                values.sort_by(f64::total_cmp);
                values
            };
            let (figures, middle) = (sorted(|sample| sample.figure), samples.len() / 2);
            let most = |index: usize| samples.iter().map(|sample| sample.memory[index]).fold(0.0, f64::max);
            Cell {
                way,
                median: figures[middle],
                spread: (figures[figures.len() - 1] - figures[0]) / figures[middle],
                cpu: sorted(|sample| sample.cpu)[middle],
                memory: (0..samples[0].memory.len()).map(most).collect(),
            }
        });
        Self { name: scenario.name, title: scenario.title, unit: scenario.figure, cells: cells.collect() }
    }

    fn cpu(&self, cell: &Cell) -> String {
        format!("{} {}", number(cell.cpu), if self.unit == Figure::Throughput { "s/GB" } else { "µs" })
    }

    fn cell(&self, way: Way) -> Result<&Cell, fmt::Error> {
        self.cells.iter().find(|cell| cell.way == way).ok_or(fmt::Error)
    }
}

/// With three significant digits, or more in a whole number.
fn number(value: f64) -> String {
    format!("{value:.*}", (2.0 - value.log10().floor()).clamp(0.0, 3.0) as usize)
}

fn mebibytes(values: &[f64]) -> String {
    values.iter().map(|value| format!("{value:.0}")).collect::<Vec<_>>().join(" + ")
}

impl fmt::Display for Cell {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ±{:.0}%", number(self.median), self.spread * 50.0)
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            "| scenario | unit | direct | HAProxy | Spokewire | ÷ HAProxy | CPU: HAProxy | CPU: Spokewire | Spokewire's MiB |"
        )?;
        writeln!(f, "|---|---|--:|--:|--:|--:|--:|--:|--:|")?;
        for row in &self.rows {
            let (direct, haproxy, own) =
                (row.cell(Way::Direct)?, row.cell(Way::Haproxy)?, row.cell(Way::Spokewire)?);
            let unit = serde_json::to_value(row.unit).map_err(|_| fmt::Error)?;
            let (ratio, memory) = (own.median / haproxy.median, mebibytes(&own.memory));
            write!(
                f,
                "| {} | {} | {direct} | {haproxy} | {own} ",
                row.title,
                unit.as_str().unwrap_or_default()
            )?;
            writeln!(f, "| **{ratio:.2}** | {} | {} | {memory} |", row.cpu(haproxy), row.cpu(own))?;
        }
        let with_peer: Vec<_> =
            self.rows.iter().filter_map(|row| Some((row, row.cell(Way::Konnectivity).ok()?))).collect();
        if !with_peer.is_empty() {
            writeln!(
                f,
                "\n| scenario | konnectivity | Spokewire | ÷ konnectivity | CPU: konnectivity | konnectivity's MiB |"
            )?;
            writeln!(f, "|---|--:|--:|--:|--:|--:|")?;
        }
        for (row, peer) in with_peer {
            let own = row.cell(Way::Spokewire)?;
            let (ratio, memory) = (own.median / peer.median, mebibytes(&peer.memory));
            writeln!(
                f,
                "| {} | {peer} | {own} | **{ratio:.2}** | {} | {memory} |",
                row.title,
                row.cpu(peer)
            )?;
        }
        writeln!(f)?;
        self.idle_memory
            .iter()
            .try_for_each(|(way, memory)| writeln!(f, "Idle memory of {way:?}: {} MiB", mebibytes(memory)))
    }
}
