//! The figures, as a Markdown table and as JSON.

use std::fmt;

use anyhow::Result;
use serde::Serialize;

use crate::{
    load,
    scenario::{Figure, Sample, Scenario},
    stand::{Setup, Stand, Way},
};

const WATCHES: usize = 1000;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    memory: Vec<Memory>,
    pub rows: Vec<Row>,
}

/// Of each of a way's proxies.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Memory {
    way: Way,
    idle_mib: Vec<f64>,
    /// For each response that stays open and quiet.
    watch_kib: Vec<f64>,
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
    /// Memory is measured first, because an allocator keeps some of what any load has used.
    pub async fn new(stand: &Stand) -> Result<Self> {
        let mut memory = Vec::new();
        for route in stand.routes.iter().filter(|route| route.setup == Setup::Api && !route.pids.is_empty()) {
            let idle_mib = route.resident_mib()?;
            let _watches = load::stop_readers(stand, route, "/watch", WATCHES).await?;
            let grown = route.resident_mib()?.into_iter().zip(&idle_mib).map(|(now, idle)| now - idle);
            let watch_kib = grown.map(|mib| mib * 1024.0 / WATCHES as f64).collect();
            memory.push(Memory { way: route.way, idle_mib, watch_kib });
        }
        Ok(Self { memory, rows: Vec::new() })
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

fn summands(values: &[f64]) -> String {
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
            let (ratio, memory) = (own.median / haproxy.median, summands(&own.memory));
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
            let (ratio, memory) = (own.median / peer.median, summands(&peer.memory));
            writeln!(
                f,
                "| {} | {peer} | {own} | **{ratio:.2}** | {} | {memory} |",
                row.title,
                row.cpu(peer)
            )?;
        }
        writeln!(
            f,
            "
| memory | idle, MiB | each of {WATCHES} open watches, KiB |
|---|--:|--:|"
        )?;
        for Memory { way, idle_mib, watch_kib } in &self.memory {
            let way = serde_json::to_value(way).map_err(|_| fmt::Error)?;
            writeln!(
                f,
                "| {} | {} | {} |",
                way.as_str().unwrap_or_default(),
                summands(idle_mib),
                summands(watch_kib)
            )?;
        }
        Ok(())
    }
}
