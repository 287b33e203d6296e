//! The manager's own TLS, on leaders and standbys alike: its metrics port, and its links to the proxy-servers.

use std::sync::Arc;

use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::{Api, Client};
use rustls::ClientConfig;
use spokewire_api::{
    fleet::{self, FleetSettings},
    names::{METRICS_TLS_SECRET, PEER_TLS_SECRET},
};
use spokewire_runtime::{
    peers,
    process::Process,
    tls::{Credentials, Profile, Roots},
    watch::named,
};
use tokio::sync::watch;

pub struct OwnTls {
    pub metrics: watch::Receiver<Option<(Profile, Credentials)>>,
    pub peer: watch::Receiver<Option<Arc<ClientConfig>>>,
}

/// What was last good stands while an object is absent or damaged, which the leader is about to mend.
pub fn follow(client: &Client, process: &Process) -> OwnTls {
    let secrets = Api::<Secret>::namespaced(client.clone(), &process.namespace);
    let mut fleet =
        named(Api::<ConfigMap>::namespaced(client.clone(), &process.namespace), fleet::CONFIG_MAP);
    let [mut metrics_secret, mut peer_secret] =
        [METRICS_TLS_SECRET, PEER_TLS_SECRET].map(|name| named(secrets.clone(), name));
    let (metrics, peer) = (watch::Sender::new(None), watch::Sender::new(None));
    let own = OwnTls { metrics: metrics.subscribe(), peer: peer.subscribe() };
    let state = process.tls_state.clone();
    let mut starting = Some(process.readiness.blocker("the TLS profile and the certificates"));

    tokio::spawn(async move {
        let (mut profile, mut serving, mut dialling) = (None, None, None);
        loop {
            tokio::select! {
                Ok(()) = fleet.changed() => {
                    let settings = fleet.borrow_and_update().present().and_then(|found| FleetSettings::of(found));
                    let parsed = settings.and_then(|settings| Profile::parse(&settings.tls_profile).ok());
                    profile = parsed.map(|parsed| parsed.profile).or(profile);
                }
                Ok(()) = metrics_secret.changed() => {
                    let secret = metrics_secret.borrow_and_update().present().cloned();
                    serving = secret.and_then(|secret| Credentials::from_secret(&secret).ok()).or(serving);
                    state.set_expiry("metrics", serving.as_ref().map(Credentials::expires));
                }
                Ok(()) = peer_secret.changed() => {
                    let secret = peer_secret.borrow_and_update().present().cloned();
                    let read = |secret: Arc<Secret>| Credentials::from_secret(&secret).ok().zip(Roots::from_secret(&secret).ok());
                    dialling = secret.and_then(read).or(dialling);
                    state.set_expiry("peer", dialling.as_ref().map(|(credentials, _)| credentials.expires()));
                }
                else => return,
            }
            let Some(profile) = &profile else { continue };
            state.set_profile(profile);
            if let Some(Ok(config)) =
                dialling.as_ref().map(|(own, roots)| peers::client_config(profile, own, roots))
            {
                peer.send_replace(Some(config));
            }
            if let Some(credentials) = &serving {
                metrics.send_replace(Some((profile.clone(), credentials.clone())));
                drop(starting.take());
            }
        }
    });
    own
}
