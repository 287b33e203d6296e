//! API servers that held a hub, emptied for the next one.

use std::ops::Deref;

use anyhow::ensure;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{
    ResourceExt,
    api::{DeleteParams, ListParams},
};
use parking_lot::Mutex;
use spokewire_api::{ProxyConfiguration, Spoke};
use spokewire_cli::rig::Signal;

use crate::{Cluster, Must, eventually};

static IDLE: Mutex<Vec<Cluster>> = Mutex::new(Vec::new());

/// A cluster that is one hub's alone until this is dropped.
pub struct Lease(Cluster);

impl Lease {
    pub async fn take() -> Self {
        let idle = IDLE.lock().pop();
        let Some(cluster) = idle else { return Self(Cluster::start("hub-cluster", &[]).await) };
        cluster.ready().await.must();
        empty(&cluster).await;
        Self(cluster)
    }
}

/// Each hub has a new namespace, so only cluster-wide objects can get in the next one's way.
async fn empty(cluster: &Cluster) {
    let (now, all) = (DeleteParams::default(), ListParams::default());
    cluster.all::<Spoke>().delete_collection(&now, &all).await.must();
    cluster.all::<ProxyConfiguration>().delete_collection(&now, &all).await.must();
    let definitions = cluster.all::<CustomResourceDefinition>();
    eventually("other CRDs are gone", async || {
        let names = definitions.list_metadata(&all).await?.into_iter().map(|crd| crd.name_any());
        let others: Vec<String> = names.filter(|name| !name.ends_with(".spokewire.io")).collect();
        for name in &others {
            definitions.delete(name, &now).await?;
        }
        ensure!(others.is_empty(), "{others:?}");
        Ok(())
    })
    .await;
}

impl Deref for Lease {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        &self.0
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if !std::thread::panicking() && self.process.is_running() {
            self.process.signal(Signal::CONT);
            IDLE.lock().push(self.0.clone());
        }
    }
}
