//! Bounds the memory that slow readers hold.
//!
//! Streams get a wide window while there is room, and a narrower one as a link or the process fills
//! up. Past the limit, the heaviest spoke on the heaviest link loses its longest-stalled streams.

use std::{
    collections::HashMap,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    sync::{
        Arc, Weak,
        atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use parking_lot::Mutex;
use slab::Slab;
use spokewire_proto::{http2, stream::SPOKE};
use tokio::time::Instant;

use super::inflow::Inflow;

/// One link's windows narrow as it nears this part of the budget.
const LINK_SHARE: usize = 8;

/// What all of a process's links may hold unread.
#[derive(Clone)]
pub struct Budget(Arc<Shared>);

struct Shared {
    limit: usize,
    held: AtomicUsize,
    resets: AtomicU64,
    ledgers: Mutex<Slab<Weak<Ledger>>>,
}

impl Default for Budget {
    fn default() -> Self {
        Self::new(128 << 20)
    }
}

impl Budget {
    pub fn new(limit: usize) -> Self {
        Self(Arc::new(Shared { limit, held: 0.into(), resets: 0.into(), ledgers: Mutex::default() }))
    }

    pub fn held(&self) -> usize {
        self.0.held.load(Relaxed)
    }

    /// How many streams were reset to stay within the limit.
    pub fn resets(&self) -> u64 {
        self.0.resets.load(Relaxed)
    }

    pub(super) fn open_ledger(&self) -> Arc<Ledger> {
        Arc::new_cyclic(|ledger| Ledger {
            key: self.0.ledgers.lock().insert(ledger.clone()),
            budget: self.clone(),
            held: 0.into(),
            streams: Mutex::default(),
        })
    }

    fn enforce(&self) {
        // Going a tenth below the limit spares the next sweep another search.
        let target = self.0.limit / 10 * 9;
        if self.held() <= self.0.limit {
            return;
        }
        let ledgers: Vec<_> =
            self.0.ledgers.lock().iter().filter_map(|(_, ledger)| ledger.upgrade()).collect();
        if let Some(heaviest) = ledgers.iter().max_by_key(|ledger| ledger.held()) {
            heaviest.shed(self.held().saturating_sub(target));
        }
    }
}

/// Tells apart the spokes that share a link between replicas.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Owner(Option<u64>);

impl Owner {
    pub fn of(request: &http::HeaderMap) -> Self {
        Self(request.get(SPOKE).map(|name| BuildHasherDefault::<DefaultHasher>::new().hash_one(name)))
    }
}

/// The streams that one link is receiving.
pub(super) struct Ledger {
    key: usize,
    budget: Budget,
    /// As of the last sweep.
    held: AtomicUsize,
    pub streams: Mutex<Slab<Arc<Inflow>>>,
}

impl Ledger {
    pub fn held(&self) -> usize {
        self.held.load(Relaxed)
    }

    /// The stream window that this link should offer now.
    pub fn window(&self, round_trip: Duration) -> u32 {
        let limit = self.budget.0.limit;
        match (self.held() * LINK_SHARE).max(self.budget.held()) {
            used if used < limit / 2 => http2::wide_window(round_trip),
            used if used < limit / 4 * 3 => http2::MEDIUM_WINDOW,
            _ => http2::NARROW_WINDOW,
        }
    }

    /// Counts what the streams hold, and resets some if the process is over its budget.
    pub fn sweep(&self, now: Instant) {
        self.recount(now);
        self.budget.enforce();
    }

    fn recount(&self, now: Instant) {
        let streams = self.streams.lock();
        self.set_held(streams.iter().map(|(_, stream)| stream.sweep(now)).sum());
    }

    fn set_held(&self, held: usize) {
        let before = self.held.swap(held, Relaxed);
        self.budget.0.held.fetch_add(held.wrapping_sub(before), Relaxed);
    }

    fn heaviest_owner(&self) -> Option<Owner> {
        let (mut held, now) = (HashMap::new(), Instant::now());
        for (_, stream) in self.streams.lock().iter() {
            *held.entry(stream.owner).or_insert(0) += stream.sweep(now);
        }
        held.into_iter().max_by_key(|(_, held)| *held).map(|(owner, _)| owner)
    }

    fn shed(&self, bytes: usize) {
        let owner = self.heaviest_owner();
        let mut holding: Vec<_> = self
            .streams
            .lock()
            .iter()
            .filter(|(_, stream)| Some(stream.owner) == owner)
            .filter_map(|(_, stream)| Some((stream.unread_since()?, stream.clone())))
            .collect();
        holding.sort_by_key(|(since, _)| *since);
        let (mut freed, mut count) = (0, 0);
        for (_, stream) in holding {
            if freed >= bytes {
                break;
            }
            freed += stream.reset();
            count += 1;
        }
        self.budget.0.resets.fetch_add(count, Relaxed);
        self.recount(Instant::now());
        tracing::warn!(streams = count, "reset stalled streams to stay within the buffer budget");
    }
}

impl Drop for Ledger {
    fn drop(&mut self) {
        self.set_held(0);
        self.budget.0.ledgers.lock().remove(self.key);
    }
}
