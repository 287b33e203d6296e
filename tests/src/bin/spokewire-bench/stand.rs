//! Everything that the benchmark runs, and the routes through it to nginx.

use std::{
    net::SocketAddr,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::Secret;
use kube::Api;
use rustls::ClientConfig;
use serde::Serialize;
use serde_json::json;
use spokewire_api::{ProxyConfiguration, names, spoke::CONNECTED};
use spokewire_cli::{
    output::note,
    rig::{self, Agent, Authority, Cluster, Component, Hub, Keep, Ports, Process, ProxyServer, Rig},
    wait::{self, Poll},
};
use spokewire_runtime::tls::{Credentials, Profile, Roots};
use tempfile::TempDir;

use crate::{
    connect::{Client, Konnectivity},
    delay,
    load::WRK_SCRIPT,
    servers::{Server, Servers},
    usage,
};

const SPOKE: &str = "bench";
const CALLERS: usize = 1000;

/// What lies between the hub's side and nginx.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Setup {
    /// nginx speaks TLS, and stands in for the spoke's API server.
    Api,
    /// nginx speaks plain HTTP, as an exposed Service.
    Service,
    /// As `Api`, but Spokewire's callers enter at a replica that holds no tunnel.
    Forwarded,
    /// As `Api`, with a round trip of 50 ms between the two sides.
    Far,
    /// As `Service`, but through a client that can ask for a connection by CONNECT.
    Connect,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub enum Way {
    Direct,
    #[serde(rename = "HAProxy")]
    Haproxy,
    Spokewire,
    #[serde(rename = "konnectivity")]
    Konnectivity,
}

#[derive(Debug)]
pub struct Route {
    pub setup: Setup,
    pub way: Way,
    pub address: SocketAddr,
    pub prefix: String,
    pub token: String,
    /// Its proxies, from the caller's side to nginx's.
    pub pids: Vec<u32>,
}

impl Route {
    pub fn resident_mib(&self) -> Result<Vec<f64>> {
        self.pids.iter().map(|&pid| usage::resident_mib(pid)).collect()
    }
}

pub struct Stand {
    pub routes: Vec<Route>,
    pub wrk_script: PathBuf,
    pub caller_tokens: PathBuf,
    pub client_tls: Arc<ClientConfig>,
    pub nginx_pid: u32,
    _running: ([Server; 4], [Site; 2], ProxyServer, Option<Konnectivity>, [TempDir; 2]),
}

/// A hub with one spoke, which share an API server.
struct Site {
    hub: Hub,
    replica: ProxyServer,
    agent: Component,
    _manager: Component,
    token: String,
    ca_pem: String,
}

pub fn pid(process: &Process) -> Result<u32> {
    process.pid().with_context(|| format!("{} is not running", process.name))
}

pub async fn gateway_ca(cluster: &Cluster) -> Result<String> {
    let configurations = Api::<ProxyConfiguration>::all(cluster.connect()?);
    wait::until("the gateway's CA", rig::PATIENCE, || async {
        let status = configurations.get(names::CONFIGURATION).await?.status;
        Ok(status
            .and_then(|it| it.gateway_ca)
            .map_or(Poll::Pending("it is not in the status".into()), Poll::Done))
    })
    .await
}

impl Stand {
    pub async fn start(peers: Option<&Path>) -> Result<Self> {
        note("Starting nginx, HAProxy, two API servers and Spokewire");
        let folder = rig::private_folder("spokewire-bench-").tempdir()?;
        let files = rig::private_folder("spokewire-bench-").tempdir_in("/dev/shm")?;
        let rig = Rig::start(folder.path(), Keep::Nothing).await?;
        let authority = Authority::new("bench")?;
        let servers = Servers::new(&rig, &authority)?;
        let nginx = servers.nginx(files.path()).await?;
        let second = servers.haproxy("haproxy-second", nginx.addresses(), true).await?;
        let first = servers.haproxy("haproxy-first", second.addresses(), false).await?;
        let far_first =
            servers.haproxy("haproxy-far", [delay::relay(second.tls.address).await?; 2], false).await?;

        let tokens: Vec<_> = (0..CALLERS).map(|_| format!("{:032x}", rand::random::<u128>())).collect();
        let users = tokens
            .iter()
            .enumerate()
            .map(|(index, token)| format!("{token},caller-{index},{index},callers\n"));
        let users = rig::write_private(&rig.state.join("users.csv"), &users.collect::<String>())?;
        let (near, far) = tokio::try_join!(
            Site::start(&rig, Setup::Api, &users, &nginx, &servers.ca_file),
            Site::start(&rig, Setup::Far, &users, &nginx, &servers.ca_file),
        )?;
        let idle_replica = near.hub.proxy_server("second-replica", Ports::reserve()?).await?;
        idle_replica.restart().await?;

        let mut routes = Vec::new();
        let mut add = |setup, way, address, prefix: &str, site: &Site, processes: &[&Process]| {
            let pids = processes.iter().map(|process| pid(process)).collect::<Result<_>>()?;
            routes.push(Route {
                setup,
                way,
                address,
                prefix: prefix.to_owned(),
                token: site.token.clone(),
                pids,
            });
            anyhow::Ok(())
        };
        let (api, service) = (
            format!("/{SPOKE}"),
            format!("/{SPOKE}/api/v1/namespaces/default/services/http:nginx:80/proxy-service"),
        );
        let (chain, gateway) = ([&first.process, &second.process], near.replica.ports.gateway.address);
        for (setup, port) in
            [(Setup::Api, &first.tls), (Setup::Service, &first.plain), (Setup::Forwarded, &first.tls)]
        {
            add(setup, Way::Direct, nginx.tls.address, "", &near, &[])?;
            add(setup, Way::Haproxy, port.address, "", &near, &chain)?;
        }
        add(Setup::Api, Way::Spokewire, gateway, &api, &near, &[&near.replica, &near.agent])?;
        add(Setup::Service, Way::Spokewire, gateway, &service, &near, &[&near.replica, &near.agent])?;
        let entry = idle_replica.ports.gateway.address;
        add(
            Setup::Forwarded,
            Way::Spokewire,
            entry,
            &api,
            &near,
            &[&idle_replica, &near.replica, &near.agent],
        )?;
        add(Setup::Far, Way::Direct, delay::relay(nginx.tls.address).await?, "", &far, &[])?;
        add(
            Setup::Far,
            Way::Haproxy,
            far_first.tls.address,
            "",
            &far,
            &[&far_first.process, &second.process],
        )?;
        add(
            Setup::Far,
            Way::Spokewire,
            far.replica.ports.gateway.address,
            &api,
            &far,
            &[&far.replica, &far.agent],
        )?;

        let roots = Roots::from_pem((authority.pem() + &near.ca_pem).as_bytes())?;
        let client_tls = Profile::default().client_config(&roots, None, &[b"http/1.1"])?;
        let client =
            |server| Client { server, server_name: "127.0.0.1", tls: client_tls.clone(), target: None };
        add(Setup::Connect, Way::Direct, client(nginx.tls.address).listen().await?, "", &near, &[])?;
        add(Setup::Connect, Way::Haproxy, client(first.plain.address).listen().await?, "", &near, &chain)?;
        let own = near.konnectivity_client().await?.listen().await?;
        add(Setup::Connect, Way::Spokewire, own, "", &near, &[&near.replica, &near.agent])?;
        let mut konnectivity = None;
        if let Some(folder) = peers {
            let peer = konnectivity.insert(Konnectivity::start(&rig, folder, nginx.plain.address).await?);
            add(
                Setup::Connect,
                Way::Konnectivity,
                peer.client.clone().listen().await?,
                "",
                &near,
                &peer.processes.each_ref(),
            )?;
        }
        Ok(Self {
            routes,
            wrk_script: rig::write_private(&rig.state.join("wrk.lua"), WRK_SCRIPT)?.into(),
            caller_tokens: rig::write_private(&rig.state.join("tokens"), &tokens.join("\n"))?.into(),
            client_tls,
            nginx_pid: pid(&nginx.process)?,
            _running: (
                [nginx, first, second, far_first],
                [near, far],
                idle_replica,
                konnectivity,
                [files, folder],
            ),
        })
    }
}

impl Site {
    async fn konnectivity_client(&self) -> Result<Client> {
        let secrets = Api::<Secret>::namespaced(self.hub.cluster.connect()?, &self.hub.namespace);
        let own = Credentials::from_secret(&secrets.get("proxy-client").await?)?;
        let roots = Roots::from_secret(&secrets.get("proxy-server-ca").await?)?;
        Ok(Client {
            server: self.replica.ports.konnectivity.address,
            server_name: "proxy-entrypoint",
            tls: Profile::default().client_config(&roots, Some(&own), &[])?,
            target: Some(format!("nginx.default.{SPOKE}:80")),
        })
    }

    async fn start(rig: &Arc<Rig>, setup: Setup, users: &str, nginx: &Server, ca_file: &str) -> Result<Self> {
        let name = format!("{setup:?}").to_lowercase();
        let cluster = Cluster::start(rig, &name, &[format!("--token-auth-file={users}")]).await?;
        let ports = Ports::reserve()?;
        let tunnel = if setup == Setup::Far {
            delay::relay(ports.tunnel.address).await?
        } else {
            ports.tunnel.address
        };
        let values = json!({"konnectivity": {"enabled": true}, "users": [{"group": "callers"}, {"user": "system:serviceaccount:default:caller"}]});
        let hub = Hub::install(&cluster, names::HUB_NAMESPACE, tunnel, ports.gateway.address, values).await?;
        let manager = hub.manager(&format!("{name}-manager")).await?;
        let replica = hub.proxy_server(&format!("{name}-proxy-server"), ports).await?;
        manager.restart().await?;
        replica.restart().await?;

        let account = json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "caller"}});
        let service = json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "nginx"}, "spec": {"ports": [{"port": 80}]}});
        cluster.apply_all("default", &[account, service]).await?;
        let join = hub
            .register(SPOKE, json!({"exposedServices": [{"namespace": "default", "service": "nginx"}]}))
            .await?;
        let values = json!({"joinToken": join.reveal(), "allowedServices": ["default/nginx"]});
        let agent = Agent::install(&cluster, names::AGENT_NAMESPACE, &values)
            .await?
            .replica(&format!("{name}-agent"))
            .await?;
        agent.set_args(&[
            format!("--api-server=https://{}", nginx.tls),
            format!("--api-server-ca-file={ca_file}"),
            format!("--resolve=nginx.default.svc:80:{}", nginx.plain),
        ]);
        agent.restart().await?;
        hub.spoke_is(SPOKE, CONNECTED, true).await?;
        let ca_pem = gateway_ca(&cluster).await?;
        Ok(Self {
            token: cluster.account_token("default", "caller").await?,
            hub,
            replica,
            agent,
            _manager: manager,
            ca_pem,
        })
    }
}
