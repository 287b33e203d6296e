//! A single-flight cache of reviews, in which strangers cannot delay known callers.
//!
//! Grants have a map and a lock of their own, which refusals never fill. A grant in use is renewed before it
//! expires, and renewals have a queue of their own.

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use futures::{
    FutureExt,
    future::{BoxFuture, Shared},
};
use parking_lot::{Mutex, RwLock};
use prometheus_client::metrics::{counter::Counter, family::Family};
use tokio::sync::Semaphore;

use super::Unavailable;

/// A digest, so that no credential is kept.
pub(super) type Key = [u8; 32];
pub(super) type Outcomes = Family<[(&'static str, &'static str); 2], Counter>;

/// `None` is a refusal.
type Answer<V> = Result<Option<V>, Unavailable>;
type Flight<V> = Shared<BoxFuture<'static, Answer<V>>>;

/// How long an expired grant still earns a place among the renewals. Longer than a scrape interval.
const REMEMBERED: Duration = Duration::from_secs(300);
const WARNING_INTERVAL: Duration = Duration::from_secs(30);

#[derive(Clone, Copy)]
pub(super) struct Limits {
    pub grant_lifetime: Duration,
    pub refusal_lifetime: Duration,
    /// Includes the wait for a turn.
    pub timeout: Duration,
    /// Of grants, and again of refusals.
    pub entries: usize,
    /// Of first reviews, and again of renewals.
    pub running: usize,
    pub waiting: usize,
}

pub(super) struct Cache<V> {
    kind: &'static str,
    limits: Limits,
    outcomes: Outcomes,
    grants: RwLock<Table<V>>,
    misses: Mutex<Misses<V>>,
    strangers: Lane,
    renewals: Lane,
}

struct Misses<V> {
    refusals: Table<()>,
    flights: HashMap<Key, Flight<V>>,
    warned: Option<Instant>,
}

struct Lane {
    places: Arc<Semaphore>,
    turns: Arc<Semaphore>,
}

impl<V: Clone + Send + Sync + 'static> Cache<V> {
    pub fn new(kind: &'static str, limits: Limits, outcomes: Outcomes) -> Arc<Self> {
        let lane = || Lane {
            places: Arc::new(Semaphore::new(limits.running + limits.waiting)),
            turns: Arc::new(Semaphore::new(limits.running)),
        };
        // A counter that first appears at 1 shows no increase.
        for outcome in ["allowed", "refused", "failed", "overloaded"] {
            outcomes.get_or_create(&[("kind", kind), ("outcome", outcome)]).inc_by(0);
        }
        let refusals = Table::new(limits.entries, limits.refusal_lifetime, limits.refusal_lifetime);
        Arc::new(Self {
            kind,
            limits,
            outcomes,
            grants: RwLock::new(Table::new(limits.entries, limits.grant_lifetime, REMEMBERED)),
            misses: Mutex::new(Misses { refusals, flights: HashMap::new(), warned: None }),
            strangers: lane(),
            renewals: lane(),
        })
    }

    /// Calls `ask` only if a review has to start.
    pub async fn get<F>(self: &Arc<Self>, key: Key, ask: impl FnOnce() -> F) -> Answer<V>
    where
        F: Future<Output = kube::Result<Option<V>>> + Send + 'static,
    {
        let hit = self.grants.read().live(&key).map(|(grant, age)| {
            let due = age > self.limits.grant_lifetime * 3 / 4 && !grant.renewing.swap(true, Relaxed);
            (grant.value.clone(), due)
        });
        if let Some((value, due)) = hit {
            if due {
                // The review runs by itself. If it cannot start, the grant simply expires.
                drop(self.join(&mut self.misses.lock(), key, &self.renewals, ask));
            }
            return Ok(Some(value));
        }

        let flight = {
            let mut misses = self.misses.lock();
            if misses.refusals.live(&key).is_some() {
                return Ok(None);
            }
            let grants = self.grants.read();
            // A review may have ended since the first look.
            if let Some((grant, _)) = grants.live(&key) {
                return Ok(Some(grant.value.clone()));
            }
            let lane = if grants.entries.contains_key(&key) { &self.renewals } else { &self.strangers };
            drop(grants);
            self.join(&mut misses, key, lane, ask)?
        };
        flight.await
    }

    /// The review of `key`, in a task of its own so that no caller can cancel it for the others.
    fn join<F>(
        self: &Arc<Self>,
        misses: &mut Misses<V>,
        key: Key,
        lane: &Lane,
        ask: impl FnOnce() -> F,
    ) -> Result<Flight<V>, Unavailable>
    where
        F: Future<Output = kube::Result<Option<V>>> + Send + 'static,
    {
        if let Some(flight) = misses.flights.get(&key) {
            return Ok(flight.clone());
        }
        let Ok(place) = lane.places.clone().try_acquire_owned() else {
            self.count("overloaded");
            return Err(Unavailable::Overloaded);
        };
        let (cache, turns, review) = (self.clone(), lane.turns.clone(), ask());
        let task = tokio::spawn(async move {
            let _place = place;
            let answer = cache.run(&turns, review).await;
            cache.settle(key, answer)
        });
        let flight = task.map(|ended| ended.unwrap_or(Err(Unavailable::Failed))).boxed().shared();
        misses.flights.insert(key, flight.clone());
        Ok(flight)
    }

    /// The answer, and when it was asked for: it is already that old.
    async fn run(
        &self,
        turns: &Semaphore,
        review: impl Future<Output = kube::Result<Option<V>>>,
    ) -> Result<(Option<V>, Instant), Unavailable> {
        let in_turn = async {
            let _turn = turns.acquire().await;
            let asked = Instant::now();
            review.await.map(|answer| (answer, asked))
        };
        match tokio::time::timeout(self.limits.timeout, in_turn).await {
            Ok(Ok(answer)) => Ok(answer),
            Ok(Err(error)) => Err(self.warn(Unavailable::Failed, &error)),
            Err(elapsed) => Err(self.warn(Unavailable::TimedOut, &elapsed)),
        }
    }

    fn settle(&self, key: Key, answer: Result<(Option<V>, Instant), Unavailable>) -> Answer<V> {
        let mut misses = self.misses.lock();
        misses.flights.remove(&key);
        let (answer, asked) = answer.inspect_err(|_| self.count("failed"))?;
        match &answer {
            Some(value) => self.grants.write().insert(key, value.clone(), asked),
            None => {
                if self.grants.read().entries.contains_key(&key) {
                    self.grants.write().entries.remove(&key);
                }
                misses.refusals.insert(key, (), asked);
            }
        }
        self.count(if answer.is_some() { "allowed" } else { "refused" });
        Ok(answer)
    }

    fn warn(&self, unavailable: Unavailable, error: &dyn std::error::Error) -> Unavailable {
        let mut misses = self.misses.lock();
        if misses.warned.is_none_or(|warned| warned.elapsed() > WARNING_INTERVAL) {
            misses.warned = Some(Instant::now());
            drop(misses);
            tracing::warn!(kind = self.kind, %error, "{unavailable}");
        }
        unavailable
    }

    fn count(&self, outcome: &'static str) {
        self.outcomes.get_or_create(&[("kind", self.kind), ("outcome", outcome)]).inc();
    }
}

struct Table<V> {
    entries: HashMap<Key, Entry<V>>,
    capacity: usize,
    lifetime: Duration,
    /// How long entries stay while there is room.
    kept: Duration,
    swept: Instant,
}

struct Entry<V> {
    value: V,
    asked: Instant,
    renewing: AtomicBool,
}

impl<V> Table<V> {
    fn new(capacity: usize, lifetime: Duration, kept: Duration) -> Self {
        Self { entries: HashMap::new(), capacity, lifetime, kept, swept: Instant::now() }
    }

    /// With its age.
    fn live(&self, key: &Key) -> Option<(&Entry<V>, Duration)> {
        let entry = self.entries.get(key)?;
        Some((entry, entry.asked.elapsed())).filter(|(_, age)| *age < self.lifetime)
    }

    /// A full table turns the newcomer away, and never evicts a live entry.
    fn insert(&mut self, key: Key, value: V, asked: Instant) {
        let now = Instant::now();
        let keep = if self.entries.len() >= self.capacity { self.lifetime } else { self.kept };
        if now - self.swept > keep / 4 {
            self.entries.retain(|_, entry| now - entry.asked < keep);
            self.entries.shrink_to(self.entries.len() * 2);
            self.swept = now;
        }
        if self.entries.len() < self.capacity || self.entries.contains_key(&key) {
            self.entries.insert(key, Entry { value, asked, renewing: false.into() });
        }
    }
}
