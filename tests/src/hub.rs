//! A running hub: the chart, managers and proxy-servers, behind relays in place of Services.

mod access;
mod pool;

use std::sync::Arc;

use anyhow::{Context, ensure};
use k8s_openapi::NamespaceResourceScope;
use kube::{
    Api, Resource,
    api::{Patch, PatchParams},
};
use parking_lot::Mutex;
use serde_json::{Value, json};
use spokewire_api::{ProxyConfiguration, Spoke, names};
use spokewire_cli::rig::{self, Component, Ports, ProxyServer, Signal};
use tokio::sync::OnceCell;

use crate::{Cluster, Must, Relay, eventually, show_on_failure, unique};

pub struct Hub {
    pub cluster: Cluster,
    /// Also has `register`, `join_token` and `spoke_is`.
    pub install: rig::Hub,
    pub namespace: String,
    /// The address that agents dial.
    pub tunnel: Relay,
    /// The address that callers dial.
    pub gateway: Relay,
    /// As first published, so that callers go on trusting it as a kubeconfig would. Empty with no manager.
    pub gateway_ca: String,
    managers: Mutex<Vec<Arc<Component>>>,
    replicas: Mutex<Vec<Arc<ProxyServer>>>,
    _lease: Option<pool::Lease>,
}

#[must_use]
pub struct HubBuilder {
    cluster: Option<Cluster>,
    values: Value,
    managers: usize,
    replicas: usize,
    replica_args: Vec<String>,
}

impl HubBuilder {
    /// In place of a reused cluster: for a test that needs API server flags, or leaves lasting changes.
    pub fn on(self, cluster: &Cluster) -> Self {
        Self { cluster: Some(cluster.clone()), ..self }
    }

    /// The hub chart's values.
    pub fn values(self, values: Value) -> Self {
        Self { values, ..self }
    }

    pub fn managers(self, managers: usize) -> Self {
        Self { managers, ..self }
    }

    pub fn replicas(self, replicas: usize) -> Self {
        Self { replicas, ..self }
    }

    pub fn replica_args(self, args: &[&str]) -> Self {
        Self { replica_args: args.iter().map(ToString::to_string).collect(), ..self }
    }

    /// Returns once every process is ready.
    pub async fn start(self) -> Hub {
        let (cluster, lease) = match self.cluster {
            Some(cluster) => (cluster, None),
            None => {
                let lease = pool::Lease::take().await;
                (lease.clone(), Some(lease))
            }
        };
        let (namespace, tunnel, gateway) = (unique("hub"), Relay::to(&[]), Relay::to(&[]));
        let install = rig::Hub::install(&cluster.0, &namespace, tunnel.address, gateway.address, self.values);
        let (install, (managers, replicas, gateway_ca)) = (install.await.must(), Default::default());
        let mut hub = Hub {
            cluster,
            install,
            namespace,
            tunnel,
            gateway,
            gateway_ca,
            managers,
            replicas,
            _lease: lease,
        };
        for _ in 0..self.managers {
            hub.add_manager(&[]).await;
        }
        if self.managers > 0 {
            hub.gateway_ca = hub.published_ca().await;
        }
        let args: Vec<&str> = self.replica_args.iter().map(String::as_str).collect();
        futures::future::join_all((0..self.replicas).map(|_| hub.add_replica(&args))).await;
        hub
    }
}

impl Hub {
    /// A hub of the test's own, with one manager and one replica unless told otherwise.
    pub fn builder() -> HubBuilder {
        HubBuilder { cluster: None, values: json!({}), managers: 1, replicas: 1, replica_args: Vec::new() }
    }

    pub async fn start() -> Self {
        Self::builder().start().await
    }

    /// The hub that all tests share. Add only uniquely named things to it, and stop none of its processes.
    pub async fn shared() -> &'static Self {
        static SHARED: OnceCell<Hub> = OnceCell::const_new();
        let values = json!({
            "gateway": {"domain": "fleet.test", "oidcAllowedRanges": ["127.0.0.1/32"]},
            "konnectivity": {"enabled": true},
        });
        let hub = SHARED.get_or_init(|| Self::builder().values(values).replicas(2).start()).await;
        hub.managers().iter().for_each(|manager| show_on_failure(manager));
        hub.replicas().iter().for_each(|replica| show_on_failure(replica));
        hub
    }

    pub async fn add_manager(&self, args: &[&str]) -> Arc<Component> {
        let manager = Arc::new(self.install.manager(&unique("manager")).await.must());
        launch(&manager, args).ready().await.must();
        self.managers.lock().push(manager.clone());
        manager
    }

    /// The relays send it connections once it is ready.
    pub async fn add_replica(&self, args: &[&str]) -> Arc<ProxyServer> {
        let replica =
            Arc::new(self.install.proxy_server(&unique("proxy"), Ports::reserve().must()).await.must());
        launch(&replica, args).ready().await.must();
        self.tunnel.add(replica.ports.tunnel.address);
        self.gateway.add(replica.ports.gateway.address);
        self.replicas.lock().push(replica.clone());
        replica
    }

    /// As when its pod is deleted: it leaves the relays and gets SIGTERM. This does not wait for it.
    pub fn drain(&self, replica: &ProxyServer) {
        self.tunnel.remove(replica.ports.tunnel.address);
        self.gateway.remove(replica.ports.gateway.address);
        replica.signal(Signal::TERM);
    }

    pub fn managers(&self) -> Vec<Arc<Component>> {
        self.managers.lock().clone()
    }

    /// All that were ever added, in order, running or not.
    pub fn replicas(&self) -> Vec<Arc<ProxyServer>> {
        self.replicas.lock().clone()
    }

    pub fn manager(&self, index: usize) -> Arc<Component> {
        self.managers.lock()[index].clone()
    }

    pub fn replica(&self, index: usize) -> Arc<ProxyServer> {
        self.replicas.lock()[index].clone()
    }

    /// In the hub's namespace.
    pub fn api<K: Resource<DynamicType = (), Scope = NamespaceResourceScope>>(&self) -> Api<K> {
        self.cluster.api(&self.namespace)
    }

    pub fn spokes(&self) -> Api<Spoke> {
        self.cluster.all()
    }

    pub async fn configuration(&self) -> ProxyConfiguration {
        self.cluster.all().get(names::CONFIGURATION).await.must()
    }

    /// Merges `spec` into the ProxyConfiguration's.
    pub async fn configure(&self, spec: Value) -> ProxyConfiguration {
        let patch = Patch::Merge(json!({"spec": spec}));
        self.cluster.all().patch(names::CONFIGURATION, &PatchParams::default(), &patch).await.must()
    }

    /// Merges `spec` into a Spoke's.
    pub async fn edit_spoke(&self, name: &str, spec: Value) -> Spoke {
        self.spokes().patch(name, &PatchParams::default(), &Patch::Merge(json!({"spec": spec}))).await.must()
    }

    /// Waits until the manager has published the gateway's address.
    pub async fn published_ca(&self) -> String {
        eventually("the manager publishes the gateway", async || {
            let status = self.configuration().await.status.context("no status")?;
            ensure!(status.gateway_url.is_some(), "{status:?}");
            Ok(status.gateway_ca.unwrap_or_default())
        })
        .await
    }
}

pub(crate) fn launch<'a>(component: &'a Component, args: &[&str]) -> &'a Component {
    show_on_failure(component);
    component.set_args(args);
    component.start().must();
    component
}

impl Drop for Hub {
    /// A test may still hold a process, but none may write to a cluster that another hub gets next.
    fn drop(&mut self) {
        self.managers().iter().for_each(|manager| manager.kill());
        self.replicas().iter().for_each(|replica| replica.kill());
    }
}
