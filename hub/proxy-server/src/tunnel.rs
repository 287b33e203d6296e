//! The tunnel port: agents join here, and then hold their tunnels.

mod enrollment;
mod session;

use std::{sync::Arc, time::Duration};

use spokewire_proto::{
    handshake::{self, TUNNEL_ALPN},
    v1::{Admission, Hello, admission::Verdict},
};
use spokewire_runtime::{
    body::BoxError,
    link,
    listener::Connection,
    tls::{self, Negotiated},
};
use tokio::{sync::Notify, time::Instant};
use tokio_util::sync::CancellationToken;

use crate::{
    Hub,
    directory::{Entry, Record},
    tunnel::session::Session,
};

/// How often, and how many times, to look again for a key that another replica has just recorded.
const CACHE_LAG: (Duration, usize) = (Duration::from_millis(100), 5);
const REBALANCE_INTERVAL: Duration = Duration::from_secs(5);
/// A new tunnel is left alone, so that a load balancer that sends an agent back here causes little churn.
const SETTLED: Duration = Duration::from_secs(30);

/// The ways to steer a tunnel from outside its task.
pub struct Controls {
    /// Ends it, with all its streams.
    pub cut: CancellationToken,
    /// Has the agent dial a replacement.
    replace: Notify,
    opened: Instant,
}

/// An agent that has shown a key of the Spoke it names.
struct Admitted {
    entry: Arc<Entry>,
    key: String,
    /// A new join token ends what an earlier one began.
    join_generation: u32,
    negotiated: Negotiated,
    agent_version: String,
}

impl Admitted {
    fn is_revoked(&self, record: &Record) -> bool {
        let generation = record.enrollment.as_ref().map(|enrollment| enrollment.generation);
        record.spec.suspended || record.keys().is_empty() || generation != Some(self.join_generation)
    }
}

pub async fn serve(hub: Arc<Hub>, connection: Connection) {
    let remote = connection.remote;
    let Some(key) =
        connection.io.peer_certificates().first().and_then(|leaf| tls::key_fingerprint(leaf).ok())
    else {
        return;
    };
    if connection.io.alpn() != Some(TUNNEL_ALPN) {
        return Box::pin(enrollment::serve(hub, connection, key)).await;
    }
    if let Err(error) = hold(hub, connection, key).await {
        tracing::debug!(%remote, %error, "a tunnel did not open");
    }
}

async fn hold(hub: Arc<Hub>, mut connection: Connection, key: String) -> Result<(), BoxError> {
    let _open = hub.drain.tunnels.open.token();
    let Some(admitted) = Box::pin(greet(&hub, &mut connection, key)).await? else { return Ok(()) };
    let (entry, remote) = (&admitted.entry, connection.remote);
    let (link, mut running) = Box::pin(link::connect(connection.io, &hub.budget)).await?;
    let controls =
        Arc::new(Controls { cut: CancellationToken::new(), replace: Notify::new(), opened: Instant::now() });
    let place = entry.add_tunnel(controls.clone());
    entry.traffic.connects.add(1);
    tracing::info!(spoke = entry.name, %remote, "tunnel open");

    // h2 closes the link once the session has let go of it and its last stream has ended.
    let steer = async {
        let outcome = Session::run(&hub, &admitted, &controls, &place, link).await;
        place.unlist();
        match outcome {
            Ok(()) => std::future::pending().await,
            Err(error) => error.to_string(),
        }
    };
    let mut record = entry.watch();
    let oversee = async {
        tokio::select! {
            _ = record.wait_for(|record| admitted.is_revoked(record)) => "the Spoke no longer admits it".to_owned(),
            () = controls.cut.cancelled() => "the spoke has too many tunnels".to_owned(),
            reason = steer => reason,
        }
    };
    // The link is polled for every request. This way the rest is polled only when it has been woken.
    let mut oversee = futures::stream::FuturesUnordered::from_iter([oversee]);
    let reason = tokio::select! {
        biased;
        reason = futures::StreamExt::next(&mut oversee) => reason.unwrap_or_default(),
        ended = &mut running => ended.map_or_else(|error| error.to_string(), |()| "it was closed".to_owned()),
    };
    tracing::info!(spoke = entry.name, %remote, reason, "tunnel ended");
    Ok(())
}

async fn greet(hub: &Hub, connection: &mut Connection, key: String) -> Result<Option<Admitted>, BoxError> {
    let Hello { spoke, agent_version } = handshake::receive(&mut connection.io).await?;
    let negotiated = connection.io.negotiated().ok_or("no TLS parameters")?;
    let busy = hub.drain.begun.is_cancelled() || connection.probation.is_over_limit();
    let found = if busy { None } else { find(hub, &spoke, &key).await };
    let (verdict, message) = match &found {
        _ if busy => (Verdict::TryAnother, "this replica of the hub is stopping or busy".to_owned()),
        Some((_, record)) if record.spec.suspended => {
            (Verdict::Suspended, format!("the Spoke {spoke:?} is suspended"))
        }
        Some(_) => (Verdict::Admitted, String::new()),
        None => {
            let spoke: String = spoke.chars().take(63).collect();
            tracing::debug!(spoke, key, remote = %connection.remote, "refused an unknown key");
            let advice = "it was deleted, or a new join token was issued. Give the agent a new token";
            (Verdict::UnknownKey, format!("the hub does not know this key for the Spoke {spoke:?}: {advice}"))
        }
    };
    hub.metrics.admission(verdict);
    handshake::send(&mut connection.io, &Admission { verdict: verdict.into(), message }).await?;
    Ok(found.filter(|_| verdict == Verdict::Admitted).map(|(entry, record)| {
        connection.probation.pass();
        let join_generation = record.enrollment.as_ref().map_or(0, |enrollment| enrollment.generation);
        Admitted {
            entry,
            key,
            join_generation,
            negotiated,
            agent_version: agent_version.chars().take(64).collect(),
        }
    }))
}

async fn find(hub: &Hub, spoke: &str, key: &String) -> Option<(Arc<Entry>, Arc<Record>)> {
    patiently(|| {
        hub.directory
            .get(spoke)
            .map(|entry| (entry.clone(), entry.record()))
            .filter(|(_, it)| it.keys().contains(key))
    })
    .await
}

/// Allows for this replica's watch being a moment behind.
async fn patiently<T>(look: impl Fn() -> Option<T>) -> Option<T> {
    let (pause, times) = CACHE_LAG;
    for _ in 0..times {
        if let Some(found) = look() {
            return Some(found);
        }
        tokio::time::sleep(pause).await;
    }
    look()
}

/// Moves a few agents at a time while this replica holds clearly more than its share.
pub async fn rebalance(hub: Arc<Hub>) {
    while hub.drain.begun.run_until_cancelled(tokio::time::sleep(REBALANCE_INTERVAL)).await.is_some() {
        let loads = hub.peers.loads();
        if loads.is_empty() {
            continue;
        }
        let held: Vec<_> =
            hub.directory.all().iter().filter_map(|entry| entry.serving_tunnels().pop()).collect();
        let settled = held.iter().filter(|tunnel| tunnel.opened.elapsed() >= SETTLED);
        let mut oldest_first: Vec<_> = settled.collect();
        oldest_first.sort_by_key(|tunnel| tunnel.opened);
        oldest_first.iter().take(to_move(held.len(), &loads)).for_each(|tunnel| tunnel.replace.notify_one());
    }
}

fn to_move(own: usize, others: &[usize]) -> usize {
    let share = (own + others.iter().sum::<usize>()).div_ceil(others.len() + 1);
    own.saturating_sub(share + share / 4 + 1).min(own / 20 + 2)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_clear_excess_is_moved_and_only_a_little_at_a_time() {
        assert_eq!(to_move(3, &[0]), 0);
        assert_eq!(to_move(600, &[400]), 0);
        assert_eq!(to_move(10, &[0]), 2);
        assert_eq!(to_move(1000, &[1000, 0]), 52);
    }
}
