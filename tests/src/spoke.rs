//! A Spoke with its agent chart and agent processes.

use k8s_openapi::NamespaceResourceScope;
use kube::{Api, Resource};
use serde_json::{Value, json};
use spokewire_api::spoke::CONNECTED;
use spokewire_cli::rig::{self, Component};
use spokewire_proto::JoinToken;
use tokio::sync::OnceCell;

use crate::{Cluster, Hub, Must, User, eventually, hub::launch, show_on_failure, unique};

pub struct TestSpoke {
    pub name: String,
    pub cluster: Cluster,
    /// The agent's, which no other spoke on that cluster shares.
    pub namespace: String,
    /// As the hub issued it.
    pub token: JoinToken,
    pub agent: Component,
    install: rig::Agent,
}

#[must_use]
pub struct SpokeBuilder<'a> {
    hub: &'a Hub,
    name: String,
    cluster: Option<Cluster>,
    spec: Value,
    values: Value,
    args: Vec<String>,
    env: Vec<(String, String)>,
}

impl Hub {
    /// A uniquely named spoke on [`Cluster::east`], unless told otherwise.
    pub fn spoke(&self) -> SpokeBuilder<'_> {
        let (name, spec, values) = (unique("edge"), json!({}), json!({}));
        SpokeBuilder { hub: self, name, cluster: None, spec, values, args: Vec::new(), env: Vec::new() }
    }

    /// Waits until the Spoke is Connected, and every running replica has heard of its tunnel.
    pub async fn connected(&self, name: &str) {
        self.install.spoke_is(name, CONNECTED, true).await.must();
        let replicas = self.replicas();
        if replicas.len() > 1 {
            let user = self.cluster.user("probe");
            self.allow(&user, &[name]).await;
            for replica in replicas.iter().filter(|replica| replica.is_running()) {
                let caller = self.caller(&user).via(replica.ports.gateway.address);
                eventually(&format!("{} serves {name}", replica.name), async || {
                    let reply = caller.try_get(&format!("/{name}/version")).await?;
                    anyhow::ensure!(![404, 503].contains(&reply.status), "{}", reply.text());
                    Ok(())
                })
                .await;
            }
        }
    }
}

impl SpokeBuilder<'_> {
    pub fn named(self, name: &str) -> Self {
        Self { name: name.to_owned(), ..self }
    }

    pub fn on(self, cluster: &Cluster) -> Self {
        Self { cluster: Some(cluster.clone()), ..self }
    }

    /// The Spoke's spec.
    pub fn spec(self, spec: Value) -> Self {
        Self { spec, ..self }
    }

    /// The agent chart's values. `joinToken` is the Spoke's unless it is given.
    pub fn values(self, values: Value) -> Self {
        Self { values, ..self }
    }

    /// For the agent, as `--flag=value`.
    pub fn arg(mut self, arg: impl Into<String>) -> Self {
        self.args.push(arg.into());
        self
    }

    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.env.push((name.to_owned(), value.to_owned()));
        self
    }

    /// Registers it and installs the chart, but leaves the agent to be started.
    pub async fn install(mut self) -> TestSpoke {
        let cluster = match self.cluster {
            Some(cluster) => cluster,
            None => Cluster::east().await.clone(),
        };
        let token = self.hub.install.register(&self.name, self.spec).await.must();
        if self.values.get("joinToken").is_none() {
            self.values["joinToken"] = token.reveal().into();
        }
        let namespace = unique("agent");
        let install = rig::Agent::install(&cluster.0, &namespace, &self.values).await.must();
        let agent = install.replica(&unique(&format!("{}-agent", self.name))).await.must();
        agent.set_args(&self.args);
        self.env.iter().for_each(|(name, value)| agent.set_env(name, value));
        show_on_failure(&agent);
        TestSpoke { name: self.name, cluster, namespace, token, agent, install }
    }

    /// Returns once it is connected.
    pub async fn start(self) -> TestSpoke {
        let hub = self.hub;
        let spoke = self.install().await;
        spoke.agent.restart().await.must();
        hub.connected(&spoke.name).await;
        spoke
    }
}

impl TestSpoke {
    /// Starts another replica of the agent, without the first one's extra arguments. This does not wait for it.
    pub async fn add_agent(&self, args: &[&str]) -> Component {
        let agent = self.install.replica(&unique(&format!("{}-agent", self.name))).await.must();
        launch(&agent, args);
        agent
    }

    /// In the agent's namespace.
    pub fn api<K: Resource<DynamicType = (), Scope = NamespaceResourceScope>>(&self) -> Api<K> {
        self.cluster.api(&self.namespace)
    }

    /// `path` on this spoke, as the gateway is asked for it.
    pub fn path(&self, path: &str) -> String {
        format!("/{}{path}", self.name)
    }

    /// Puts `token` into the agent's join Secret.
    pub async fn give_token(&self, token: &str) {
        let metadata = json!({"name": "spokewire-agent-join", "namespace": self.namespace});
        let data = json!({"token": k8s_openapi::ByteString(token.into())});
        self.cluster
            .apply(json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": data}))
            .await;
    }
}

/// The shared hub with two connected spokes on two clusters, for tests that change none of them.
pub struct Fleet {
    pub hub: &'static Hub,
    pub east: TestSpoke,
    pub west: TestSpoke,
    /// May do anything on both.
    pub admin: User,
}

pub async fn fleet() -> &'static Fleet {
    static FLEET: OnceCell<Fleet> = OnceCell::const_new();
    let (hub, east, west) = tokio::join!(Hub::shared(), Cluster::east(), Cluster::west());
    let start = || async {
        let start = |name, cluster| hub.spoke().named(name).on(cluster).start();
        let (east, west) = tokio::join!(start("east", east), start("west", west));
        Fleet { hub, admin: hub.admin_of(&[&east, &west]).await, east, west }
    };
    let fleet = FLEET.get_or_init(start).await;
    show_on_failure(&fleet.east.agent);
    show_on_failure(&fleet.west.agent);
    fleet
}
