//! Steady requests in the background, while a test changes something.

use std::{sync::Arc, time::Duration};

use anyhow::{Result, ensure};
use parking_lot::Mutex;
use tokio::task::JoinHandle;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::{Caller, Connection, Must, eventually, world::BACKGROUND};

const WORKERS: usize = 3;
const PAUSE: Duration = Duration::from_millis(25);
/// So that new handshakes are part of the load.
const REQUESTS_PER_CONNECTION: usize = 20;

#[derive(Clone, Debug, Default)]
pub struct Tally {
    pub succeeded: usize,
    pub failures: Vec<String>,
}

pub struct Load {
    tally: Arc<Mutex<Tally>>,
    stop: DropGuard,
    workers: Vec<JoinHandle<()>>,
}

impl Load {
    /// Gets `path` again and again. Anything but a whole 200 is a failure.
    pub async fn start(caller: &Caller, path: &str) -> Self {
        let (tally, stop) = (Arc::default(), CancellationToken::new());
        let worker =
            |_| BACKGROUND.spawn(work(caller.clone(), path.into(), Arc::clone(&tally), stop.clone()));
        let load = Self { workers: (0..WORKERS).map(worker).collect(), tally, stop: stop.drop_guard() };
        load.flowing().await;
        load
    }

    pub fn tally(&self) -> Tally {
        self.tally.lock().clone()
    }

    /// Waits for twenty more requests to succeed.
    pub async fn flowing(&self) {
        let goal = self.tally().succeeded + 20;
        eventually("requests succeed", async || {
            let Tally { succeeded, failures } = self.tally();
            ensure!(succeeded >= goal, "{succeeded} of {goal}; last failure: {:?}", failures.last());
            Ok(())
        })
        .await;
    }

    /// Waits until requests succeed, and lets those in flight end.
    pub async fn finish(self) -> Tally {
        self.flowing().await;
        drop(self.stop);
        futures::future::try_join_all(self.workers).await.must();
        self.tally.lock().clone()
    }

    pub async fn assert_none_failed(self) {
        let Tally { succeeded, failures } = self.finish().await;
        let first = &failures[..failures.len().min(5)];
        assert!(failures.is_empty(), "{} failed and {succeeded} succeeded: {first:#?}", failures.len());
    }
}

async fn work(caller: Caller, path: String, tally: Arc<Mutex<Tally>>, stop: CancellationToken) {
    let mut connection = None;
    for count in (1..).take_while(|_| !stop.is_cancelled()) {
        let mut outcome = get(&caller, &mut connection, &path).await;
        if outcome.as_ref().is_err_and(was_not_taken) {
            outcome = get(&caller, &mut connection, &path).await;
        }
        match outcome {
            Ok(()) => tally.lock().succeeded += 1,
            Err(error) => tally.lock().failures.push(format!("{error:#}")),
        }
        connection.take_if(|_| count % REQUESTS_PER_CONNECTION == 0);
        tokio::time::sleep(PAUSE).await;
    }
}

async fn get(caller: &Caller, kept: &mut Option<Connection>, path: &str) -> Result<()> {
    let mut connection = match kept.take() {
        Some(connection) => connection,
        None => caller.connect().await?,
    };
    connection.get(path).await?.with_status(200)?;
    *kept = Some(connection);
    Ok(())
}

/// The connection was closed in good order before the request went out. Every real client sends it again.
fn was_not_taken(error: &anyhow::Error) -> bool {
    let reason = error.chain().find_map(|cause| cause.downcast_ref::<h2::Error>()?.reason());
    matches!(reason, Some(h2::Reason::NO_ERROR | h2::Reason::REFUSED_STREAM))
        || error.downcast_ref::<hyper::Error>().is_some_and(|error| error.is_canceled() || error.is_closed())
}
