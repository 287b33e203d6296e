//! The registered Spokes, each with the tunnels that this replica holds to it.

mod entry;

use std::{
    collections::{HashMap, HashSet},
    pin::pin,
    sync::Arc,
};

pub use entry::{Entry, Place, Record, Standing};
use futures::StreamExt;
use kube::{
    Api, ResourceExt,
    core::DeserializeGuard,
    runtime::watcher::{self, Event},
};
use parking_lot::RwLock;
use spokewire_api::Spoke;
use spokewire_runtime::{changes::Changes, peers::Peers, watch as kube_watch};
use tokio::sync::watch;

#[derive(Default)]
pub struct Directory {
    entries: RwLock<HashMap<String, Arc<Entry>>>,
    /// Spokes whose tunnels on this replica have changed.
    pub changes: Arc<Changes>,
    listed: watch::Sender<bool>,
}

impl Directory {
    pub fn spawn(spokes: Api<DeserializeGuard<Spoke>>, peers: Arc<Peers>) -> Arc<Self> {
        let directory = Arc::new(Self::default());
        tokio::spawn(directory.clone().follow_spokes(spokes));
        let (this, mut changes) = (directory.clone(), peers.changes());
        tokio::spawn(async move {
            loop {
                changes
                    .next()
                    .await
                    .iter()
                    .filter_map(|name| this.get(name))
                    .for_each(|entry| entry.routes_changed());
            }
        });
        directory
    }

    pub async fn listed(&self) {
        let _ = self.listed.subscribe().wait_for(|listed| *listed).await;
    }

    pub fn get(&self, name: &str) -> Option<Arc<Entry>> {
        self.entries.read().get(name).cloned()
    }

    /// By name.
    pub fn all(&self) -> Vec<Arc<Entry>> {
        let mut entries: Vec<_> = self.entries.read().values().cloned().collect();
        entries.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        entries
    }

    async fn follow_spokes(self: Arc<Self>, spokes: Api<DeserializeGuard<Spoke>>) {
        let mut events = pin!(kube_watch::events(spokes, watcher::Config::default()));
        let mut relisted = HashSet::new();
        while let Some(event) = events.next().await {
            match event {
                Event::Init => relisted.clear(),
                Event::InitApply(spoke) => {
                    relisted.insert(spoke.name_any());
                    self.apply(spoke);
                }
                // A relist says nothing of what was deleted meanwhile.
                Event::InitDone => {
                    let gone = self.all().into_iter().filter(|entry| !relisted.contains(&entry.name));
                    gone.for_each(|entry| self.remove(&entry.name));
                    relisted = HashSet::new();
                    self.listed.send_replace(true);
                }
                Event::Apply(spoke) => self.apply(spoke),
                Event::Delete(spoke) => self.remove(&spoke.name_any()),
            }
        }
    }

    fn apply(&self, spoke: DeserializeGuard<Spoke>) {
        let name = spoke.name_any();
        let spoke = match spoke.0 {
            Ok(spoke) if spoke.metadata.deletion_timestamp.is_none() => spoke,
            Ok(_) => return self.remove(&name),
            Err(invalid) => {
                tracing::error!(
                    spoke = name,
                    error = invalid.error,
                    "a Spoke cannot be read, so it is not served"
                );
                return self.remove(&name);
            }
        };
        match self.get(&name).filter(|entry| spoke.metadata.uid.as_ref() == Some(&entry.uid)) {
            Some(entry) => entry.update(Record::of(spoke)),
            None => {
                self.remove(&name);
                self.entries.write().insert(name, Entry::new(spoke, self.changes.clone()));
            }
        }
    }

    fn remove(&self, name: &str) {
        if let Some(entry) = self.entries.write().remove(name) {
            entry.update(Record::default());
        }
    }
}
