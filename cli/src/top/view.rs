//! A reading, sorted and laid out.

use std::ops::Range;

use clap::ValueEnum;

use crate::{
    output::{Table, clean, counted},
    traffic::{Rates, Reading, SpokeTraffic},
};

const KEYS: &str = "sort: [n]ame [c]onnected [r]equests [e]rrors [l]atency [t]hroughput [s]treams [p]ing   ↑↓ scroll   [q]uit";
/// The summary, a gap, the headings and the keys.
const OTHER_ROWS: usize = 4;

#[derive(ValueEnum, Clone, Copy, PartialEq)]
pub enum Column {
    Name,
    Connected,
    Requests,
    Errors,
    Latency,
    Throughput,
    Streams,
    #[value(alias = "rtt")]
    Ping,
}

impl Column {
    fn heading(self) -> &'static str {
        match self {
            Self::Name => "NAME",
            Self::Connected => "CONNECTED",
            Self::Requests => "REQ/S",
            Self::Errors => "ERR/S",
            Self::Latency => "LATENCY",
            Self::Throughput => "FROM / TO SPOKE",
            Self::Streams => "STREAMS",
            Self::Ping => "PING",
        }
    }

    /// Higher comes first.
    fn weight(self, SpokeTraffic { connected, rates, .. }: &SpokeTraffic) -> f64 {
        match self {
            Self::Name => 0.0,
            Self::Connected => f64::from(!connected),
            Self::Requests => rates.requests_per_second,
            Self::Errors => rates.errors_per_second,
            Self::Latency => rates.latency_seconds.unwrap_or(0.0),
            Self::Throughput => rates.bytes_from_spoke_per_second + rates.bytes_to_spoke_per_second,
            Self::Streams => rates.open_streams as f64,
            Self::Ping => rates.round_trip_seconds.unwrap_or(0.0),
        }
    }

    fn cell(self, SpokeTraffic { name, connected, rates }: &SpokeTraffic) -> String {
        match self {
            Self::Name => name.clone(),
            Self::Connected => if *connected { "yes" } else { "NO" }.to_owned(),
            Self::Requests => format!("{:.1}", rates.requests_per_second),
            Self::Errors => format!("{:.1}", rates.errors_per_second),
            Self::Latency => time(rates.latency_seconds),
            Self::Throughput => throughput(rates),
            Self::Streams => rates.open_streams.to_string(),
            Self::Ping => time(rates.round_trip_seconds),
        }
    }
}

fn time(seconds: Option<f64>) -> String {
    match seconds {
        None => String::new(),
        Some(seconds @ ..1.0) => format!("{:.1}ms", seconds * 1000.0),
        Some(seconds) => format!("{seconds:.2}s"),
    }
}

fn throughput(rates: &Rates) -> String {
    let bytes = |rate: f64| match rate {
        ..1e3 => format!("{rate:.0}B/s"),
        ..1e6 => format!("{:.1}kB/s", rate / 1e3),
        ..1e9 => format!("{:.1}MB/s", rate / 1e6),
        _ => format!("{:.1}GB/s", rate / 1e9),
    };
    format!("{} / {}", bytes(rates.bytes_from_spoke_per_second), bytes(rates.bytes_to_spoke_per_second))
}

pub struct View {
    pub reading: Reading,
    /// Why the reading is stale.
    pub problem: Option<String>,
    column: Column,
    reversed: bool,
    first_row: usize,
}

impl View {
    pub fn new(reading: Reading, column: Column) -> Self {
        let mut view = Self { reading, problem: None, column, reversed: false, first_row: 0 };
        view.sort();
        view
    }

    pub fn show(&mut self, reading: Reading) {
        (self.reading, self.problem) = (reading, None);
        self.sort();
    }

    /// The same letter again reverses the order.
    pub fn sort_by_letter(&mut self, letter: char) {
        let begins_so =
            |column: &&Column| column.to_possible_value().is_some_and(|it| it.get_name().starts_with(letter));
        if let Some(&column) = Column::value_variants().iter().find(begins_so) {
            (self.reversed, self.column, self.first_row) =
                (column == self.column && !self.reversed, column, 0);
            self.sort();
        }
    }

    pub fn scroll(&mut self, rows: isize) {
        self.first_row = self.first_row.saturating_add_signed(rows);
    }

    fn sort(&mut self) {
        let column = self.column;
        self.reading
            .spokes
            .sort_by(|a, b| column.weight(b).total_cmp(&column.weight(a)).then(a.name.cmp(&b.name)));
        if self.reversed {
            self.reading.spokes.reverse();
        }
    }

    pub fn table(&self, rows: Range<usize>, mark_order: bool) -> Table {
        let mark = |column| match (mark_order && column == self.column, self.reversed) {
            (false, _) => "",
            (true, false) => " ▾",
            (true, true) => " ▴",
        };
        let columns = Column::value_variants();
        let mut table =
            Table::new(columns.iter().map(|&column| format!("{}{}", column.heading(), mark(column))));
        for spoke in self.reading.spokes.iter().take(rows.end).skip(rows.start) {
            table.row(columns.iter().map(|column| column.cell(spoke)));
        }
        table
    }

    /// The lines of a screen with this many rows.
    pub fn frame(&mut self, height: usize) -> Vec<String> {
        let (spokes, room) = (&self.reading.spokes, height.saturating_sub(OTHER_ROWS));
        self.first_row = self.first_row.min(spokes.len().saturating_sub(room));
        let total = self.reading.total();
        let summary = format!(
            "\x1b[1m{} of {} connected\x1b[0m   {}   {:.1} req/s   {:.1} err/s   {}",
            spokes.iter().filter(|spoke| spoke.connected).count(),
            counted(spokes.len(), "spoke"),
            counted(self.reading.replicas as usize, "replica"),
            total.requests_per_second,
            total.errors_per_second,
            throughput(&total),
        );
        let problem =
            self.problem.as_ref().map(|problem| format!("\x1b[31mStale: {}\x1b[0m", clean(problem)));
        let table = self.table(self.first_row..self.first_row + room, true).to_string();
        let rows = table.lines().enumerate().map(|(index, line)| match index {
            0 => format!("\x1b[7m{line}\x1b[0m"),
            _ if !spokes[self.first_row + index - 1].connected => format!("\x1b[31m{line}\x1b[0m"),
            _ => line.to_owned(),
        });
        let mut lines: Vec<String> = [summary, problem.unwrap_or_default()].into_iter().chain(rows).collect();
        lines.resize(height.saturating_sub(1), String::new());
        lines.push(format!("\x1b[2m{KEYS}\x1b[0m"));
        lines
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sorts_reverses_and_scrolls_within_the_screen() {
        let spoke = |number: u32| SpokeTraffic {
            name: format!("edge-{number:04}"),
            connected: true,
            rates: Rates { errors_per_second: number.into(), ..Rates::default() },
        };
        let mut view =
            View::new(Reading { replicas: 1, spokes: (0..5000).map(spoke).collect() }, Column::Requests);
        let names =
            |view: &mut View| view.frame(6)[3..5].iter().map(|line| line[..9].to_owned()).collect::<Vec<_>>();
        assert_eq!(names(&mut view), ["edge-0000", "edge-0001"]);
        view.sort_by_letter('e');
        assert_eq!(names(&mut view), ["edge-4999", "edge-4998"]);
        view.sort_by_letter('e');
        view.scroll(isize::MAX);
        assert_eq!(names(&mut view), ["edge-4998", "edge-4999"]);
        assert_eq!(view.frame(1).len(), 1);
    }
}
