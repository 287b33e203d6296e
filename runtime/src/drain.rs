//! Lets open requests finish, up to a deadline.

use std::time::Duration;

use tokio_util::sync::CancellationToken;

/// How long before the deadline watches are ended, so that each can finish its event.
const WATCH_MARGIN: Duration = Duration::from_secs(2);

#[derive(clap::Args, Clone, Debug)]
pub struct DrainOptions {
    /// How long to keep exec, port-forward and other open requests when stopping.
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = humantime::parse_duration)]
    pub drain_timeout: Duration,
}

impl DrainOptions {
    /// Waits for `finished` until the deadline, and cancels `watch_cutoff` shortly before that.
    pub async fn drain(&self, finished: impl Future<Output = ()>, watch_cutoff: &CancellationToken) {
        let margin = WATCH_MARGIN.min(self.drain_timeout / 2);
        let deadline = async {
            tokio::time::sleep(self.drain_timeout - margin).await;
            watch_cutoff.cancel();
            tokio::time::sleep(margin).await;
        };
        tracing::info!(timeout = %humantime::format_duration(self.drain_timeout), "draining");
        tokio::select! {
            () = finished => tracing::info!("drained"),
            () = deadline => tracing::warn!("the drain deadline has passed, so what is still open is cut"),
        }
    }
}
