//! The order in which a replica stops, so that no request fails.

use std::time::Duration;

use spokewire_runtime::peers::Peers;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

/// How long agents get to reach another replica, if there is one.
const MOVE_TIMEOUT: Duration = Duration::from_secs(30);
/// Agents are asked to move at about this pace, so that the other replicas do not get them all at once.
const MOVE_INTERVAL: Duration = Duration::from_millis(4);

#[derive(Default)]
pub struct Drain {
    /// Agents are asked to move, and callers not to reuse their connections.
    pub begun: CancellationToken,
    pub callers: Stage,
    pub tunnels: Stage,
    pub peers: Stage,
    pub watch_cutoff: CancellationToken,
}

/// Connections of one kind.
#[derive(Default)]
pub struct Stage {
    /// They should finish what is open, and start nothing.
    pub closing: CancellationToken,
    pub open: TaskTracker,
}

impl Stage {
    async fn close(&self) {
        self.closing.cancel();
        self.open.close();
        self.open.wait().await;
    }
}

impl Drain {
    /// Ends when it is one agent's turn to move.
    pub async fn turn_to_move(&self) {
        self.begun.cancelled().await;
        let spread = (MOVE_INTERVAL * self.tunnels.open.len() as u32).min(MOVE_TIMEOUT / 2);
        tokio::time::sleep(spread.mul_f64(rand::random())).await;
    }

    /// Dropping `listeners` closes the public ports.
    pub async fn run(&self, delay: Duration, listeners: impl Sized, peers: &Peers) {
        self.begun.cancel();
        tokio::time::sleep(delay).await;
        drop(listeners);
        let tunnels = async {
            if !peers.loads().is_empty() {
                self.tunnels.open.close();
                let _ = tokio::time::timeout(MOVE_TIMEOUT, self.tunnels.open.wait()).await;
            }
            self.tunnels.close().await;
            // Only now, since other replicas' requests may ride on those tunnels.
            self.peers.close().await;
        };
        futures::future::join(self.callers.close(), tunnels).await;
    }
}
