//! Steady traffic through the hub, none of which may fail.

use std::{collections::BTreeSet, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use futures::{AsyncBufReadExt, StreamExt};
use k8s_openapi::api::core::v1::{ConfigMap, Service};
use kube::{
    Api, Client, ResourceExt,
    api::{ListParams, PostParams, WatchEvent, WatchParams},
    core::Request,
};
use serde_json::json;
use spokewire_cli::rig::PATIENCE;
use tokio::{sync::watch, time::timeout};

use crate::{cluster::Cluster, fleet::SHOP};

const NAMESPACE: &str = "spokewire-shop";

/// Runs `work` beside reads on old and new connections, writes, and a watch that must see each write once.
pub async fn under_load(tunnel: &Cluster, work: impl Future<Output = Result<()>>) -> Result<()> {
    let (client, config) = (tunnel.client().await?, tunnel.config().await?);
    let run = format!("load-{}", rand::random::<u32>());
    let config_maps = Api::<ConfigMap>::namespaced(client.clone(), NAMESPACE);
    let version = config_maps.list(&ListParams::default().limit(1)).await?.metadata.resource_version;
    let (stop, seen) = (watch::Sender::new(false), watch::Sender::new(BTreeSet::new()));

    let read = async |client: Client| {
        let service = Api::<Service>::namespaced(client, NAMESPACE).get("web").await?;
        ensure!(service.name_any() == "web", "the answer is about {}", service.name_any());
        Ok(())
    };
    let write = async |number: usize| {
        let object = json!({"metadata": {"name": format!("{run}-{number}"), "labels": {"run": run}}});
        config_maps.create(&PostParams::default(), &serde_json::from_value(object)?).await?;
        Ok(())
    };
    let kubectl = format!("kubectl {SHOP} get service/web");
    let work = async {
        work.await?;
        // So that the load also meets the state that the work left.
        let goal = seen.borrow().len() + 20;
        timeout(PATIENCE, seen.subscribe().wait_for(|names| names.len() >= goal))
            .await
            .context("the watch stalled")??;
        anyhow::Ok(stop.send_replace(true))
    };
    let traffic = async {
        let (_, reads, _, _, writes) = tokio::try_join!(
            work,
            repeat("a read", 20, &stop, async |_| read(client.clone()).await),
            repeat("a new connection", 100, &stop, async |_| read(config.clone().try_into()?).await),
            repeat("kubectl", 1000, &stop, async |_| tunnel.run(&kubectl).await.map(drop)),
            repeat("a write", 100, &stop, write),
        )?;
        let mut seen = seen.subscribe();
        let caught_up = timeout(PATIENCE, seen.wait_for(|names| names.len() == writes)).await;
        caught_up.context("the watch missed a write")??;
        println!("    {reads} reads and {writes} watched writes, beside new connections and kubectl");
        Ok(())
    };
    tokio::select! {
        outcome = traffic => outcome,
        outcome = follow(&client, &run, version.unwrap_or_default(), &seen) => outcome.context("the watch broke"),
    }
}

/// Returns how often it called.
async fn repeat(
    what: &str,
    period_millis: u64,
    stop: &watch::Sender<bool>,
    call: impl AsyncFn(usize) -> Result<()>,
) -> Result<usize> {
    let mut calls = 0;
    while !*stop.borrow() {
        let outcome = timeout(PATIENCE, call(calls)).await.with_context(|| format!("{what} hung"))?;
        outcome.with_context(|| format!("{what} failed after {calls} had not"))?;
        calls += 1;
        tokio::time::sleep(Duration::from_millis(period_millis)).await;
    }
    Ok(calls)
}

/// A watch may end between events, and is then resumed. Any other end is an error.
async fn follow(
    client: &Client,
    run: &str,
    mut version: String,
    seen: &watch::Sender<BTreeSet<String>>,
) -> Result<()> {
    let requests = Request::new(format!("/api/v1/namespaces/{NAMESPACE}/configmaps"));
    let params = WatchParams::default().labels(&format!("run={run}")).disable_bookmarks();
    loop {
        // `Api::watch` would take a stream that was cut for one that ended.
        let mut lines = client.request_stream(requests.watch(&params, &version)?).await?.lines().boxed();
        while let Some(line) = lines.next().await.transpose()? {
            let WatchEvent::<ConfigMap>::Added(object) = serde_json::from_str(&line)? else {
                bail!("it got {line}");
            };
            version = object.resource_version().unwrap_or_default();
            ensure!(seen.send_if_modified(|names| names.insert(object.name_any())), "it repeated {line}");
        }
    }
}
