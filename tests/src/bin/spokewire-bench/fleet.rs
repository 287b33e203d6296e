//! How one replica and the manager bear a large fleet.

mod agent;

use std::{
    sync::{Arc, atomic::Ordering::Relaxed},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::jiff::Timestamp;
use kube::{Api, ResourceExt, api::PostParams};
use serde_json::json;
use spokewire_api::{
    ProxyConfiguration, Spoke,
    enrollment::{self, Enrollment},
    names,
};
use spokewire_cli::{
    output::{self, note},
    rig::{self, Cluster, Hub, Keep, Ports, Rig},
    wait::{self, Poll},
};
use spokewire_runtime::tls::{Credentials, PROFILE_CONFIG_MAP, Roots};
use spokewire_tests::Caller;

use self::agent::Swarm;
use crate::{
    stand::{gateway_ca, pid},
    usage,
};

const PATIENCE: Duration = Duration::from_secs(900);
/// Two pings on every tunnel.
const IDLE: Duration = Duration::from_secs(20);

pub async fn run(size: usize) -> Result<()> {
    let folder = rig::private_folder("spokewire-bench-").tempdir()?;
    let rig = Rig::start(folder.path(), Keep::Nothing).await?;
    let (cluster, ports) = (Cluster::start(&rig, "hub", &[]).await?, Ports::reserve()?);
    let (tunnel, gateway) = (ports.tunnel.address, ports.gateway.address);
    let values = json!({"users": [{"user": "system:serviceaccount:spokewire-system:spokewire-metrics"}]});
    let hub = Hub::install(&cluster, names::HUB_NAMESPACE, tunnel, gateway, values).await?;
    let (manager, replica) = (hub.manager("manager").await?, hub.proxy_server("proxy-server", ports).await?);
    manager.restart().await?;
    replica.restart().await?;
    let configurations = Api::<ProxyConfiguration>::all(cluster.connect()?);
    let status = async || configurations.get(names::CONFIGURATION).await?.status.context("no status");
    let ca_pem = gateway_ca(&cluster).await?;
    let token = cluster.account_token(names::HUB_NAMESPACE, "spokewire-metrics").await?;
    let row = |what: &str, figure: String| output::line(format_args!("| {what} | {figure} |"));
    let seconds = |since: Instant| format!("{:.2} s", since.elapsed().as_secs_f64());

    note(format_args!("Registering {size} Spokes"));
    let empty = usage::resident_mib(pid(&replica)?)?;
    let agents = register(&Api::all(cluster.connect()?), size).await?;
    let swarm = Arc::new(Swarm::new(tunnel, Roots::from_pem(ca_pem.as_bytes())?));
    output::line(format_args!("| with {size} spokes on one replica | |\n|---|--:|"))?;
    let started = Instant::now();
    agents.into_iter().for_each(|(name, key)| drop(tokio::spawn(swarm.clone().run(name, key))));
    reach("the agents to connect", size, async || Ok(swarm.connected.load(Relaxed))).await?;
    row("All connect at once", seconds(started))?;
    reach("the Spokes' status", size, async || Ok(status().await?.spokes.converged as usize)).await?;
    usage::until_idle(&[pid(&manager)?]).await?;

    let before = usage::cpu_seconds(&[pid(&replica)?])?;
    tokio::time::sleep(IDLE).await;
    let cores = (usage::cpu_seconds(&[pid(&replica)?])? - before) / IDLE.as_secs_f64();
    let held = usage::resident_mib(pid(&replica)?)?;
    row("The replica's idle CPU", format!("{:.1}% of a core", cores * 100.0))?;
    row(
        "The replica's memory",
        format!("{held:.0} MiB, {:.0} KiB a spoke", (held - empty) * 1024.0 / size as f64),
    )?;
    row("The manager's memory", format!("{:.0} MiB", usage::resident_mib(pid(&manager)?)?))?;

    let started = Instant::now();
    let scrape = Caller::new(replica.metrics.address, &ca_pem)
        .token(&token)
        .try_get("/metrics")
        .await?
        .with_status(200)?;
    row(&format!("A metrics scrape of {:.1} MB", scrape.body.len() as f64 / 1e6), seconds(started))?;
    let (started, mut command) = (Instant::now(), tokio::process::Command::new(rig::binary("spokewire")?));
    let listed = command.arg("status").env("KUBECONFIG", &cluster.kubeconfig).output().await?;
    ensure!(listed.stdout.split(|&byte| byte == b'\n').count() > size, "`spokewire status` failed");
    row("`spokewire status`", seconds(started))?;

    let started = Instant::now();
    replica.kill();
    replica.start()?;
    reach("the agents to return", 2 * size, async || Ok(swarm.connected.load(Relaxed))).await?;
    row("All are back after the replica is killed", seconds(started))?;
    let caller = Caller::new(gateway, &ca_pem).token(&token);
    for name in [name(0), name(size - 1)] {
        ensure!(caller.try_get(&format!("/{name}/")).await?.text() == name, "{name} did not answer");
    }

    let profile = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": PROFILE_CONFIG_MAP}, "data": {"profileType": "Modern"}});
    let started = Instant::now();
    cluster.apply_all(names::HUB_NAMESPACE, &[profile]).await?;
    reach("the new profile", size, async || Ok(swarm.modern.load(Relaxed))).await?;
    row("All acknowledge a new TLS profile", seconds(started))
}

fn name(index: usize) -> String {
    format!("spoke-{index}")
}

/// The Spokes come with their keys recorded, as they would from a backup.
async fn register(spokes: &Api<Spoke>, size: usize) -> Result<Vec<(String, Credentials)>> {
    let create = async |name: String| {
        let key = Credentials::from_key_pem(
            rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?.serialize_pem(),
        )?;
        let mut spoke = Spoke::new(&name, Default::default());
        let spent = Enrollment::issue(&spoke, "spent", Timestamp::now());
        let record = serde_json::to_string(&Enrollment { keys: vec![key.fingerprint()], ..spent })?;
        spoke.annotations_mut().insert(enrollment::ANNOTATION.to_owned(), record);
        spokes.create(&PostParams::default(), &spoke).await?;
        anyhow::Ok((name, key))
    };
    stream::iter(0..size).map(name).map(create).buffer_unordered(16).try_collect().await
}

async fn reach(what: &str, wanted: usize, count: impl AsyncFn() -> Result<usize>) -> Result<()> {
    wait::until(what, PATIENCE, || async {
        let count = count().await?;
        Ok(if count >= wanted { Poll::Done(()) } else { Poll::Pending(format!("{count} of {wanted}")) })
    })
    .await
}
