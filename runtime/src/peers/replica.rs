//! One other replica: the link to it, and the tunnels that it reports.

use std::{
    collections::HashMap,
    mem,
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use backon::{BackoffBuilder, ExponentialBuilder};
use parking_lot::RwLock;
use spokewire_proto::v1::{Tunnel, TunnelChanges, WatchTunnelsRequest, peer_client::PeerClient};
use tokio::{net::TcpStream, sync::Notify};

use super::{Peers, Route, SERVER_NAME};
use crate::{
    body::BoxError,
    grpc::Channel,
    link,
    net::{self, Tls},
    status,
};

const DIAL_TIMEOUT: Duration = Duration::from_secs(3);

#[derive(Default)]
pub struct Replica {
    state: RwLock<State>,
    announced: AtomicBool,
    /// Its Lease was renewed, so it may answer now.
    renewed: Notify,
    settled: AtomicBool,
}

#[derive(Default)]
struct State {
    link: Option<link::Client>,
    draining: bool,
    tunnels: HashMap<String, Arc<Tunnel>>,
}

impl Replica {
    pub(super) fn spawn(address: SocketAddr, peers: Arc<Peers>) -> Arc<Self> {
        let replica = Arc::new(Self { announced: true.into(), ..Self::default() });
        tokio::spawn(replica.clone().stay_linked(address, peers));
        replica
    }

    pub(super) fn set_announced(&self, announced: bool) {
        self.announced.store(announced, Relaxed);
        self.renewed.notify_one();
    }

    pub(super) fn is_settled(&self) -> bool {
        self.settled.load(Relaxed)
    }

    pub(super) fn load(&self) -> Option<usize> {
        let state = self.state.read();
        (state.link.is_some() && !state.draining).then_some(state.tunnels.len())
    }

    pub(super) fn link(&self) -> Option<link::Client> {
        self.state.read().link.clone()
    }

    pub(super) fn tunnel(&self, spoke: &str) -> Option<Arc<Tunnel>> {
        self.state.read().tunnels.get(spoke).cloned()
    }

    /// With whether the replica is draining.
    pub(super) fn route(&self, spoke: &str) -> Option<(Route, bool)> {
        let state = self.state.read();
        Some((Route { tunnel: state.tunnels.get(spoke)?.clone(), link: state.link.clone()? }, state.draining))
    }

    async fn stay_linked(self: Arc<Self>, address: SocketAddr, peers: Arc<Peers>) {
        let pauses = ExponentialBuilder::new()
            .with_min_delay(Duration::from_millis(50))
            .with_max_delay(Duration::from_secs(2))
            .with_jitter()
            .without_max_times();
        let mut backoff = pauses.build();
        loop {
            if let Err(error) = self.follow(address, &peers).await {
                tracing::debug!(%address, error = status::chain(&*error), "no link to a replica");
            }
            let lost = mem::take(&mut *self.state.write());
            if lost.link.is_some() {
                tracing::info!(%address, "the link to a replica has ended");
                backoff = pauses.build();
            }
            lost.tunnels.keys().for_each(|spoke| peers.changes.announce(spoke));
            self.settle(&peers);
            {
                let mut replicas = peers.replicas.write();
                if !self.announced.load(Relaxed) {
                    replicas.remove(&address);
                    return;
                }
            }
            let _ = tokio::time::timeout(backoff.next().unwrap_or_default(), self.renewed.notified()).await;
        }
    }

    async fn follow(&self, address: SocketAddr, peers: &Peers) -> Result<(), BoxError> {
        let config =
            peers.tls.clone().wait_for(Option::is_some).await?.clone().ok_or("no peer certificate")?;
        let dial = async {
            let socket = TcpStream::connect(address).await?;
            net::tune(&socket)?;
            Ok::<_, BoxError>(Tls::connect(socket, SERVER_NAME.try_into()?, config).await?)
        };
        let (link, running) =
            link::connect(tokio::time::timeout(DIAL_TIMEOUT, dial).await??, &peers.budget).await?;
        // In its own task, so that open streams go on when a worn link is left for a new one.
        tokio::spawn(running);
        let mut changes = PeerClient::new(Channel(link.clone()))
            .max_decoding_message_size(usize::MAX)
            .watch_tunnels(WatchTunnelsRequest {})
            .await?
            .into_inner();
        self.state.write().link = Some(link.clone());
        tracing::info!(%address, "linked to a replica");
        loop {
            tokio::select! {
                message = changes.message() => self.apply(message?.ok_or("the replica is stopping")?, peers),
                () = link.worn() => return Ok(()),
            }
        }
    }

    fn apply(&self, changes: TunnelChanges, peers: &Peers) {
        let mut state = self.state.write();
        state.draining = changes.draining;
        for change in changes.spokes {
            // A subscriber that looks at once waits for the lock.
            peers.changes.announce(&change.spoke);
            match change.tunnel {
                Some(tunnel) => state.tunnels.insert(change.spoke, Arc::new(tunnel)),
                None => state.tunnels.remove(&change.spoke),
            };
        }
        drop(state);
        if changes.complete {
            self.settle(peers);
        }
    }

    fn settle(&self, peers: &Peers) {
        if !self.settled.swap(true, Relaxed) {
            peers.listed.send_modify(|_| {});
        }
    }
}
