//! Which tunnels the proxy-server replicas hold, as they report it over the peer port.
//!
//! Leases announce the replicas. A live link outlasts its Lease, and so an outage of the API server.

mod replica;

use std::{
    cmp::Reverse,
    collections::{HashMap, HashSet},
    net::SocketAddr,
    pin::pin,
    sync::Arc,
};

use futures::StreamExt;
use k8s_openapi::api::coordination::v1::Lease;
use kube::{
    Api, ResourceExt,
    runtime::watcher::{self, Event},
};
use parking_lot::RwLock;
pub use replica::Replica;
use rustls::ClientConfig;
use spokewire_proto::v1::Tunnel;
use tokio::sync::watch;

pub use crate::changes::Subscription;
use crate::{
    changes::Changes,
    link::{self, Budget},
    tls::{self, Credentials, Profile, Roots},
};

/// Every peer certificate is for this name, so none depends on a pod's address.
pub const SERVER_NAME: &str = "peer.spokewire.internal";
pub const ALPN: &[u8] = b"h2";
/// Marks a replica's Lease, with the value `true`.
pub const LEASE_LABEL: &str = "spokewire.io/replica";
/// On a replica's Lease: its peer port, as IP:PORT.
pub const ADDRESS_ANNOTATION: &str = "spokewire.io/peer-address";

pub fn lease_name(replica: &str) -> String {
    format!("proxy-server-{replica}")
}

pub fn client_config(
    profile: &Profile,
    credentials: &Credentials,
    roots: &Roots,
) -> Result<Arc<ClientConfig>, tls::Error> {
    profile.tls13_only().client_config(roots, Some(credentials), &[ALPN])
}

pub struct Peers {
    replicas: RwLock<HashMap<SocketAddr, Arc<Replica>>>,
    changes: Changes,
    /// Whether the Leases have been listed. Also pulses when a replica first answers or fails.
    listed: watch::Sender<bool>,
    tls: watch::Receiver<Option<Arc<ClientConfig>>>,
    budget: Budget,
}

/// A way to a spoke through another replica.
pub struct Route {
    pub link: link::Client,
    pub tunnel: Arc<Tunnel>,
}

impl Peers {
    /// `own_name` is the replica to leave out.
    pub fn spawn(
        client: kube::Client,
        namespace: &str,
        own_name: Option<String>,
        tls: watch::Receiver<Option<Arc<ClientConfig>>>,
        budget: Budget,
    ) -> Arc<Self> {
        let listed = watch::Sender::new(false);
        let peers =
            Arc::new(Self { replicas: RwLock::default(), changes: Changes::default(), listed, tls, budget });
        let own_lease = own_name.as_deref().map(lease_name);
        tokio::spawn(peers.clone().follow_leases(Api::namespaced(client, namespace), own_lease));
        peers
    }

    /// Ends once each announced replica has answered or failed.
    pub async fn settled(&self) {
        let settled =
            |listed: &bool| *listed && self.replicas.read().values().all(|replica| replica.is_settled());
        let _ = self.listed.subscribe().wait_for(settled).await;
    }

    pub fn changes(&self) -> Subscription {
        self.changes.subscribe()
    }

    /// Each replica's tunnel to `spoke`: those that serve first, then the newest.
    pub fn tunnels(&self, spoke: &str) -> Vec<Arc<Tunnel>> {
        let mut tunnels: Vec<_> =
            self.replicas.read().values().filter_map(|replica| replica.tunnel(spoke)).collect();
        tunnels.sort_by_key(|tunnel| Reverse((tunnel.serving, tunnel.connected_at_unix_ms)));
        tunnels
    }

    /// The best tunnel to the Spoke with this name and UID. It may be one that does not serve.
    pub fn route(&self, spoke: &str, uid: &str) -> Option<Route> {
        let replicas = self.replicas.read();
        let routes = replicas.values().filter_map(|replica| replica.route(spoke));
        routes
            .filter(|(route, _)| route.tunnel.spoke_uid == uid)
            .max_by_key(|(Route { tunnel, .. }, draining)| {
                (tunnel.serving, !draining, tunnel.connected_at_unix_ms)
            })
            .map(|(route, _)| route)
    }

    /// The replicas that answer now.
    pub fn links(&self) -> Vec<link::Client> {
        self.replicas.read().values().filter_map(|replica| replica.link()).collect()
    }

    /// How many spokes each replica holds, of those that answer and are not draining.
    pub fn loads(&self) -> Vec<usize> {
        self.replicas.read().values().filter_map(|replica| replica.load()).collect()
    }

    async fn follow_leases(self: Arc<Self>, leases: Api<Lease>, own_lease: Option<String>) {
        let config = watcher::Config::default().labels(&format!("{LEASE_LABEL}=true"));
        let mut events = pin!(crate::watch::events(leases, config));
        let mut announced = HashMap::new();
        while let Some(event) = events.next().await {
            let listing = matches!(event, Event::Init | Event::InitApply(_));
            match event {
                Event::Init => announced.clear(),
                Event::InitApply(lease) | Event::Apply(lease) if lease.metadata.name != own_lease => {
                    let address =
                        lease.annotations().get(ADDRESS_ANNOTATION).and_then(|text| text.parse().ok());
                    announced.insert(lease.name_any(), address);
                }
                Event::Delete(lease) => drop(announced.remove(&lease.name_any())),
                _ => {}
            }
            if !listing {
                self.announce(&announced.values().flatten().copied().collect());
                self.listed.send_replace(true);
            }
        }
    }

    fn announce(self: &Arc<Self>, addresses: &HashSet<SocketAddr>) {
        let mut replicas = self.replicas.write();
        for &address in addresses {
            replicas.entry(address).or_insert_with(|| Replica::spawn(address, self.clone()));
        }
        for (address, replica) in replicas.iter() {
            replica.set_announced(addresses.contains(address));
        }
    }
}
