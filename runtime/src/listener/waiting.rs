//! Limits the connections that have not yet authenticated, so that no one source can keep the rest out.

use std::{
    collections::{BTreeMap, HashMap},
    net::IpAddr,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use parking_lot::Mutex;
use tokio::sync::Notify;

/// How long a connection may stay without authenticating.
const PROBATION: Duration = Duration::from_secs(15);
/// Past the limit, this many more are let in to be told why they are refused.
const TOLD_WHY: usize = 256;

pub struct WaitingRoom(Mutex<Room>);

#[derive(Default)]
struct Room {
    limit: usize,
    present: usize,
    tickets: u64,
    /// Each source's connections by ticket, with the means to evict them.
    by_source: HashMap<IpAddr, BTreeMap<u64, Arc<Notify>>>,
}

impl WaitingRoom {
    pub fn new(limit: usize) -> Arc<Self> {
        Arc::new(Self(Mutex::new(Room { limit, ..Room::default() })))
    }

    pub fn set_limit(&self, limit: usize) {
        self.0.lock().limit = limit;
    }

    pub(super) fn enter(self: &Arc<Self>, from: IpAddr) -> Option<Arc<Probation>> {
        let source = match from {
            // One host has a whole /64.
            IpAddr::V6(address) => IpAddr::V6((address.to_bits() >> 64 << 64).into()),
            v4 => v4,
        };
        let room = &mut *self.0.lock();
        let over_limit = room.present >= room.limit && !room.evict_for(source);
        if over_limit && room.present >= room.limit + TOLD_WHY {
            return None;
        }
        (room.present, room.tickets) = (room.present + 1, room.tickets + 1);
        let (ticket, evicted) = (room.tickets, Arc::<Notify>::default());
        room.by_source.entry(source).or_default().insert(ticket, evicted.clone());
        Some(Arc::new(Probation {
            room: self.clone(),
            source,
            ticket,
            evicted,
            over_limit,
            passed: false.into(),
        }))
    }
}

impl Room {
    /// Evicts the oldest connection of the busiest source, if that is clearly busier than `newcomer`.
    fn evict_for(&mut self, newcomer: IpAddr) -> bool {
        let own = self.by_source.get(&newcomer).map_or(0, BTreeMap::len);
        let busiest = self
            .by_source
            .iter()
            .max_by_key(|(_, waiting)| waiting.len())
            .filter(|(_, waiting)| waiting.len() > own + 1);
        let oldest = busiest.and_then(|(source, waiting)| Some((*source, *waiting.first_key_value()?.0)));
        oldest
            .and_then(|(source, ticket)| self.remove(source, ticket))
            .inspect(|evicted| evicted.notify_one())
            .is_some()
    }

    fn remove(&mut self, source: IpAddr, ticket: u64) -> Option<Arc<Notify>> {
        let waiting = self.by_source.get_mut(&source)?;
        let evicted = waiting.remove(&ticket)?;
        if waiting.is_empty() {
            self.by_source.remove(&source);
        }
        self.present -= 1;
        Some(evicted)
    }
}

/// A connection's place in the [`WaitingRoom`]. One that does not pass in time is closed.
pub struct Probation {
    room: Arc<WaitingRoom>,
    source: IpAddr,
    ticket: u64,
    evicted: Arc<Notify>,
    over_limit: bool,
    passed: AtomicBool,
}

impl Probation {
    /// The connection has authenticated.
    pub fn pass(&self) {
        if !self.passed.load(Relaxed) {
            self.passed.store(true, Relaxed);
            self.room.0.lock().remove(self.source, self.ticket);
        }
    }

    /// Too many were waiting already, so this one should be refused.
    pub fn is_over_limit(&self) -> bool {
        self.over_limit
    }

    pub(super) async fn failed(&self) {
        let allowed = if self.over_limit { PROBATION / 5 } else { PROBATION };
        let _ = tokio::time::timeout(allowed, self.evicted.notified()).await;
        if self.passed.load(Relaxed) {
            std::future::pending().await
        }
    }
}

impl Drop for Probation {
    fn drop(&mut self) {
        self.pass();
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[tokio::test]
    async fn a_source_that_fills_the_room_keeps_only_itself_out() {
        let room = WaitingRoom::new(4);
        let enter = |address: &str| room.enter(address.parse().unwrap());
        let flood: Vec<_> = (1..).map_while(|host| enter(&format!("fd00::{host:x}"))).collect();
        assert_eq!(flood.len(), 4 + TOLD_WHY);
        assert!(!flood[3].is_over_limit() && flood[4].is_over_limit());

        let other = enter("127.0.0.2").unwrap();
        assert!(!other.is_over_limit());
        assert_eq!([&flood[0], &flood[1]].map(|it| it.failed().now_or_never().is_some()), [true, false]);
        drop((flood, other));
        let room = room.0.lock();
        assert_eq!((room.present, room.by_source.len()), (0, 0));
    }
}
