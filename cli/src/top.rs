//! `spokewire top`.

mod screen;
mod view;

use std::{
    collections::HashSet,
    io::{self, IsTerminal},
    pin::pin,
    time::Duration,
};

use anyhow::Result;
use futures::{StreamExt, stream};
use kube::ResourceExt;
use spokewire_runtime::shutdown::Shutdown;

use self::{
    screen::{Key, Screen},
    view::{Column, View},
};
use crate::{
    hub::{Flags, Selection},
    output::{self, Format, describe},
    traffic::{Meter, Reading},
    wait,
};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    selection: Selection,
    /// The column to sort by. Its first letter does the same while `top` runs
    #[arg(long, alias = "sort", value_name = "COLUMN", default_value = "requests", ignore_case = true)]
    sort_by: Column,
    /// The time over which rates are measured
    #[arg(long, value_name = "DURATION", default_value = "2s", value_parser = wait::duration)]
    interval: Duration,
    /// Print one table and exit, as when the output is not a terminal
    #[arg(long)]
    once: bool,
    /// Print one reading, for a program to read
    #[arg(short, long, value_name = "FORMAT", ignore_case = true)]
    output: Option<Format>,
}

impl Args {
    pub async fn run(self, flags: &Flags) -> Result<()> {
        let hub = flags.connect().await?;
        let mut chosen: Option<HashSet<String>> = None;
        if !self.selection.names.is_empty() || self.selection.selector.is_some() {
            chosen = Some(hub.select(&self.selection).await?.iter().map(ResourceExt::name_any).collect());
        }
        let narrowed = |mut reading: Reading| {
            reading.spokes.retain(|spoke| chosen.as_ref().is_none_or(|names| names.contains(&spoke.name)));
            reading
        };
        let mut meter = Meter::new(hub);
        let mut view = View::new(narrowed(meter.read().await?), self.sort_by);

        if self.once || self.output.is_some() || !io::stdout().is_terminal() || !io::stdin().is_terminal() {
            tokio::time::sleep(self.interval).await;
            view.show(narrowed(meter.read().await?));
            return match self.output {
                Some(format) => format.print(&view.reading),
                None => output::print(view.table(0..usize::MAX, false)),
            };
        }

        let mut readings = pin!(stream::unfold(meter, async |mut meter| {
            tokio::time::sleep(self.interval).await;
            Some((meter.read().await, meter))
        }));
        let shutdown = Shutdown::on_signals()?;
        let mut screen = Screen::enter()?;
        loop {
            screen.draw(&view.frame(screen.rows()))?;
            tokio::select! {
                Some(reading) = readings.next() => match reading {
                    Ok(reading) => view.show(narrowed(reading)),
                    Err(error) => view.problem = Some(describe(&error)),
                },
                key = screen.key() => match key {
                    Key::Quit => return Ok(()),
                    Key::Scroll(rows) => view.scroll(rows),
                    Key::Letter(letter) => view.sort_by_letter(letter),
                },
                () = shutdown.requested() => return Ok(()),
            }
        }
    }
}
