//! Runs a process's main task.

use std::process::ExitCode;

use tokio::runtime::Builder;

/// One thread does the most work for each core: it hands nothing to other cores, and it has answered
/// every request that is ready before it writes to a tunnel.
pub fn run(threads: usize, main: impl Future<Output = anyhow::Result<()>>) -> ExitCode {
    let mut builder = if threads == 1 { Builder::new_current_thread() } else { Builder::new_multi_thread() };
    let outcome = builder.worker_threads(threads).enable_all().build().map(|runtime| {
        let outcome = runtime.block_on(main);
        // A DNS look-up that hangs must not keep the process alive.
        runtime.shutdown_background();
        outcome
    });
    let Err(error) = outcome.map_err(Into::into).flatten() else { return ExitCode::SUCCESS };
    eprintln!("error: {}", crate::status::chain(&*error));
    ExitCode::FAILURE
}
