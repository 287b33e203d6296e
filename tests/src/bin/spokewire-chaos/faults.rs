//! The faults, and the order in which they come.

use std::{fmt, time::Duration};

use k8s_openapi::api::core::v1::Secret;
use rand::{RngExt, SeedableRng, rngs::StdRng, seq::SliceRandom};
use serde_json::json;
use spokewire_api::names;
use spokewire_runtime::tls::PROFILE_CONFIG_MAP;
use spokewire_tests::*;
use tokio::time::sleep;

use crate::stand::Stand;

/// Longer than a link may stay silent.
const LONG_HOLD: Duration = Duration::from_secs(32);

#[derive(Clone, Copy, PartialEq)]
pub enum Target {
    Replica,
    Agent,
    Manager,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Terminate(Target),
    Kill(Target),
    Freeze(Target),
    SilenceTunnels,
    ResetTunnels,
    ResetCallers,
    RestartHubApi,
    RestartSpokeApi,
    ChangeProfile,
    ReissueCertificate,
}

const KINDS: [(Kind, &str); 16] = {
    use {Kind::*, Target::*};
    [
        (Terminate(Replica), "SIGTERM of a replica"),
        (Terminate(Agent), "SIGTERM of an agent"),
        (Terminate(Manager), "SIGTERM of the manager"),
        (Kill(Replica), "SIGKILL of a replica"),
        (Kill(Agent), "SIGKILL of an agent"),
        (Kill(Manager), "SIGKILL of the manager"),
        (Freeze(Replica), "SIGSTOP of a replica"),
        (Freeze(Agent), "SIGSTOP of an agent"),
        (Freeze(Manager), "SIGSTOP of the manager"),
        (SilenceTunnels, "tunnels black-holed"),
        (ResetTunnels, "tunnels reset"),
        (ResetCallers, "callers' connections reset"),
        (RestartHubApi, "hub API server restarted"),
        (RestartSpokeApi, "spoke API server restarted"),
        (ChangeProfile, "TLS profile changed"),
        (ReissueCertificate, "certificate reissued"),
    ]
};

impl Kind {
    pub fn name(self) -> &'static str {
        KINDS.iter().find(|(kind, _)| *kind == self).map_or("", |(_, name)| name)
    }

    fn target(self) -> Option<Target> {
        let (Self::Terminate(target) | Self::Kill(target) | Self::Freeze(target)) = self else { return None };
        Some(target)
    }

    /// Whether the other would keep this one from being injected, or from being healed.
    fn clashes_with(self, other: Self) -> bool {
        let edits_the_hub = |kind| matches!(kind, Self::ChangeProfile | Self::ReissueCertificate);
        let needs_hub_api = |one, other| edits_the_hub(one) && other == Self::RestartHubApi;
        self.target().is_some() && self.target() == other.target()
            || needs_hub_api(self, other)
            || needs_hub_api(other, self)
    }
}

/// Deals every kind once before any comes again.
pub struct Deck {
    random: StdRng,
    left: Vec<Kind>,
    /// A short run has no time to wait for a silence to be noticed.
    has_long_holds: bool,
}

impl Deck {
    pub fn new(seed: u64, duration: Duration) -> Self {
        Self {
            random: StdRng::seed_from_u64(seed),
            left: Vec::new(),
            has_long_holds: duration > LONG_HOLD * 4,
        }
    }

    /// One fault, or now and then two to inject together.
    pub fn draw(&mut self) -> Vec<Fault> {
        if self.left.is_empty() {
            self.left = KINDS.map(|(kind, _)| kind).into();
            self.left.shuffle(&mut self.random);
        }
        let (first, paired) = (self.left.remove(0), self.random.random_bool(0.25));
        let second = self.left.pop_if(|second| paired && !first.clashes_with(*second));
        [first].into_iter().chain(second).map(|kind| self.fault(kind)).collect()
    }

    fn fault(&mut self, kind: Kind) -> Fault {
        let holds = matches!(kind, Kind::Freeze(_) | Kind::SilenceTunnels);
        let hold = if self.random.random_bool(0.3) && holds && self.has_long_holds {
            LONG_HOLD
        } else {
            Duration::from_millis(self.random.random_range(0..2000))
        };
        Fault { kind, hold, choice: self.random.random_range(0..600) }
    }

    /// How long to leave things alone.
    pub fn calm(&mut self) -> Duration {
        Duration::from_millis(self.random.random_range(if self.has_long_holds { 2000..6000 } else { 0..500 }))
    }
}

pub struct Fault {
    pub kind: Kind,
    /// How long it lasts, if it is of a kind that does.
    hold: Duration,
    /// Picks the process, the profile or the certificate.
    choice: usize,
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.kind.name(), if self.hold == LONG_HOLD { " (long)" } else { "" })
    }
}

impl Fault {
    /// Returns once the fault has been taken away again.
    pub async fn inject(&self, stand: &Stand) {
        let hub = &stand.hub;
        match self.kind {
            Kind::Terminate(target) => self.restart(stand, target, Signal::TERM).await,
            Kind::Kill(target) => self.restart(stand, target, Signal::KILL).await,
            Kind::Freeze(target) => {
                let process = process(stand, target, self.choice % 3);
                process.signal(Signal::STOP);
                sleep(self.hold).await;
                process.signal(Signal::CONT);
            }
            Kind::SilenceTunnels => {
                hub.tunnel.black_hole();
                sleep(self.hold).await;
                hub.tunnel.restore();
                // After a long silence both ends must have noticed by themselves.
                if self.hold < LONG_HOLD {
                    hub.tunnel.cut();
                }
            }
            Kind::ResetTunnels => hub.tunnel.cut(),
            Kind::ResetCallers => hub.gateway.cut(),
            Kind::RestartHubApi => self.restart_api(&hub.cluster).await,
            Kind::RestartSpokeApi => self.restart_api(&stand.real().cluster).await,
            Kind::ChangeProfile => {
                let data = self.pick([
                    json!({"profileType": "Modern"}),
                    json!({"profileType": "Intermediate"}),
                    json!({"minTLSVersion": "VersionTLS13", "cipherSuites": "TLS_AES_128_GCM_SHA256"}),
                    json!({"minTLSVersion": "VersionTLS13", "cipherSuites": "TLS_CHACHA20_POLY1305_SHA256"}),
                    json!({"groups": "X25519"}),
                ]);
                let metadata = json!({"name": PROFILE_CONFIG_MAP, "namespace": hub.namespace});
                let profile =
                    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data});
                hub.cluster.apply(profile).await;
            }
            Kind::ReissueCertificate => {
                let name =
                    self.pick([names::TUNNEL_TLS_SECRET, names::GATEWAY_TLS_SECRET, names::PEER_TLS_SECRET]);
                let secrets = hub.api::<Secret>();
                secrets.delete(name, &Default::default()).await.must();
                eventually("the manager issues another", async || Ok(secrets.get(name).await?)).await;
            }
        }
    }

    fn pick<T: Clone, const N: usize>(&self, among: [T; N]) -> T {
        among[self.choice % N].clone()
    }

    async fn restart(&self, stand: &Stand, target: Target, signal: Signal) {
        let (hub, index) = (&stand.hub, self.pick([1, 2]));
        let (process, replica) = (process(stand, target, index), &stand.replicas[index]);
        let leaves_the_relays = target == Target::Replica && signal == Signal::TERM;
        if leaves_the_relays {
            hub.drain(replica)
        } else {
            process.signal(signal)
        }
        let status = process.exited(LONG_HOLD).await.must();
        assert!(status.success() || signal == Signal::KILL, "{} ended with {status}", process.name);
        sleep(self.hold).await;
        process.restart().await.must();
        if leaves_the_relays {
            hub.tunnel.add(replica.ports.tunnel.address);
            hub.gateway.add(replica.ports.gateway.address);
        }
    }

    async fn restart_api(&self, cluster: &Cluster) {
        cluster.process.kill();
        sleep(self.hold).await;
        cluster.process.start().must();
        cluster.ready().await.must();
    }
}

fn process(stand: &Stand, target: Target, index: usize) -> &Component {
    match target {
        Target::Replica => &stand.replicas[index],
        Target::Agent => &stand.spokes[index].agent,
        Target::Manager => &stand.manager,
    }
}
