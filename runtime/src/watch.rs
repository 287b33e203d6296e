//! Watches that never give up.

#[cfg(test)]
mod tests;

use std::{
    fmt::Debug,
    pin::pin,
    sync::Arc,
    time::{Duration, Instant},
};

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use futures::{
    Stream, StreamExt,
    stream::{self, BoxStream},
};
use kube::{
    Api, Resource,
    runtime::watcher::{self, Event},
};
use serde::de::DeserializeOwned;
use tokio::sync::watch;

/// Jitter adds up to as much again.
const LONGEST_DELAY: Duration = Duration::from_secs(2);
/// A failure this long after the last one starts a new streak.
const STREAK_GAP: Duration = Duration::from_secs(30);
/// How long a page of a list, or one watch request, may take. It bounds how long a dead link goes unnoticed.
const REQUEST_SECONDS: u32 = 60;

/// What is known of one object.
#[derive(Clone, Debug, PartialEq)]
pub enum Seen<K> {
    /// The API server has not answered yet.
    Unknown,
    Absent,
    Present(Arc<K>),
}

impl<K> Seen<K> {
    pub fn is_known(&self) -> bool {
        !matches!(self, Self::Unknown)
    }

    pub fn present(&self) -> Option<&Arc<K>> {
        if let Self::Present(object) = self { Some(object) } else { None }
    }
}

/// Follows one object, and needs RBAC on its name only. What was last seen stands through an outage.
/// It stops when every receiver is gone.
pub fn named<K>(api: Api<K>, name: &str) -> watch::Receiver<Seen<K>>
where
    K: Resource + Clone + DeserializeOwned + Debug + Send + Sync + 'static,
{
    let (sender, receiver) = watch::channel(Seen::Unknown);
    let events = events(api, watcher::Config::default().fields(&format!("metadata.name={name}")));
    tokio::spawn(async move {
        let mut events = pin!(events.take_until(sender.closed()));
        let mut listed = None;
        while let Some(event) = events.next().await {
            match event {
                Event::Init => listed = None,
                Event::InitApply(object) => listed = Some(object),
                Event::InitDone => publish(&sender, listed.take()),
                Event::Apply(object) => publish(&sender, Some(object)),
                Event::Delete(_) => publish(&sender, None),
            }
        }
    });
    receiver
}

/// A relist that finds the same object wakes nobody.
fn publish<K: Resource>(sender: &watch::Sender<Seen<K>>, object: Option<K>) {
    sender.send_if_modified(|seen| {
        let same = seen.is_known() && seen.present().map(|old| old.meta()) == object.as_ref().map(K::meta);
        if !same {
            *seen = object.map_or(Seen::Absent, |object| Seen::Present(Arc::new(object)));
        }
        !same
    });
}

/// Every event, for ever. Any failure is followed by a new list, from `Init` to `InitDone`, which names no
/// deletions: swap your index at `InitDone`.
pub fn events<K>(api: Api<K>, mut config: watcher::Config) -> impl Stream<Item = Event<K>> + Send + use<K>
where
    K: Resource + Clone + DeserializeOwned + Debug + Send + 'static,
{
    config.timeout.get_or_insert(REQUEST_SECONDS);
    let events = watcher::watcher(api.clone(), config.clone()).boxed();
    let watch = Watch { api, config, events, listing: true, streak: None };
    stream::unfold(watch, |mut watch| async move { Some((watch.next().await, watch)) })
}

struct Watch<K> {
    api: Api<K>,
    config: watcher::Config,
    events: BoxStream<'static, watcher::Result<Event<K>>>,
    listing: bool,
    streak: Option<Streak>,
}

struct Streak {
    delays: ExponentialBackoff,
    last_failure: Instant,
    /// A warning has been logged, and no list has succeeded since.
    reported: bool,
}

impl<K: Resource + Clone + DeserializeOwned + Debug + Send + 'static> Watch<K> {
    async fn next(&mut self) -> Event<K> {
        loop {
            // kube times out a quiet watch, but not a list.
            let limit =
                if self.listing { Duration::from_secs(REQUEST_SECONDS.into()) } else { Duration::MAX };
            let failure = match tokio::time::timeout(limit, self.events.next()).await {
                Ok(Some(Ok(event))) => return self.note(event),
                // Routine: the API server has compacted its history.
                Ok(Some(Err(watcher::Error::WatchError(status)))) if status.code == 410 => None,
                Ok(Some(Err(error))) => Some(error.to_string()),
                Ok(None) | Err(_) => Some("the API server did not answer".to_owned()),
            };
            tokio::time::sleep(self.delay(failure)).await;
            // kube would resume from its last version, which an API server restored from backup never reaches.
            self.events = watcher::watcher(self.api.clone(), self.config.clone()).boxed();
            self.listing = true;
        }
    }

    fn note(&mut self, event: Event<K>) -> Event<K> {
        self.listing = matches!(event, Event::Init | Event::InitApply(_));
        if !self.listing && self.streak.as_mut().is_some_and(|streak| std::mem::take(&mut streak.reported)) {
            let selector = self.config.field_selector.as_deref();
            tracing::info!(resource = self.api.resource_url(), selector, "the watch works again");
        }
        event
    }

    fn delay(&mut self, failure: Option<String>) -> Duration {
        let ongoing =
            self.streak.take().filter(|streak| streak.reported || streak.last_failure.elapsed() < STREAK_GAP);
        let streak = self.streak.insert(ongoing.unwrap_or_else(|| {
            if let Some(error) = &failure {
                let selector = self.config.field_selector.as_deref();
                tracing::warn!(
                    resource = self.api.resource_url(),
                    selector,
                    error,
                    "a watch failed; retrying"
                );
            }
            let delays = ExponentialBuilder::new()
                .with_min_delay(Duration::from_millis(100))
                .with_max_delay(LONGEST_DELAY)
                .with_jitter()
                .without_max_times();
            Streak { delays: delays.build(), last_failure: Instant::now(), reported: failure.is_some() }
        }));
        streak.last_failure = Instant::now();
        streak.delays.next().unwrap_or(LONGEST_DELAY)
    }
}
