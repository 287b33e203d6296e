//! Runs a process's main task.

use std::{
    pin::pin,
    process::ExitCode,
    task::{Context, Poll},
};

use tokio::runtime::Builder;

/// How many sockets are served before a tunnel is written to. With no limit, all open requests move as one
/// convoy, and each hop waits for the whole of it.
const BATCH: usize = 16;

/// One thread does the most work for each core: it hands nothing to other cores, and it writes a batch
/// of requests to a tunnel at once.
pub fn run(threads: usize, main: impl Future<Output = anyhow::Result<()>>) -> ExitCode {
    let mut builder = if threads == 1 { Builder::new_current_thread() } else { Builder::new_multi_thread() };
    let outcome =
        builder.worker_threads(threads).max_io_events_per_tick(BATCH).enable_all().build().map(|runtime| {
            let outcome = runtime.block_on(main);
            // A DNS look-up that hangs must not keep the process alive.
            runtime.shutdown_background();
            outcome
        });
    let Err(error) = outcome.map_err(Into::into).flatten() else { return ExitCode::SUCCESS };
    eprintln!("error: {}", crate::status::chain(&*error));
    ExitCode::FAILURE
}

/// Lets every other task run, also those whose sockets have only now become ready. Waking oneself would not:
/// tokio looks at the sockets only now and then while it has tasks to run.
pub(crate) fn end_turn<T>(cx: &mut Context<'_>) -> Poll<T> {
    let _ = pin!(tokio::task::yield_now()).poll(cx);
    Poll::Pending
}
