//! Tells subscribers which spokes have changed. A slow one sees each name once, so nothing queues up.

use std::{
    collections::HashSet,
    mem,
    sync::{Arc, Weak},
};

use parking_lot::Mutex;
use tokio::sync::Notify;

#[derive(Default)]
pub struct Changes(Mutex<Vec<Weak<Pending>>>);

#[derive(Default)]
struct Pending {
    names: Mutex<HashSet<String>>,
    arrived: Notify,
}

pub struct Subscription(Arc<Pending>);

impl Changes {
    pub fn subscribe(&self) -> Subscription {
        let pending = Arc::<Pending>::default();
        self.0.lock().push(Arc::downgrade(&pending));
        Subscription(pending)
    }

    pub fn announce(&self, name: &str) {
        self.0.lock().retain(|pending| {
            let Some(pending) = pending.upgrade() else { return false };
            pending.names.lock().insert(name.to_owned());
            pending.arrived.notify_one();
            true
        });
    }
}

impl Subscription {
    /// Never empty. Safe to cancel.
    pub async fn next(&mut self) -> HashSet<String> {
        loop {
            let names = mem::take(&mut *self.0.names.lock());
            if !names.is_empty() {
                return names;
            }
            self.0.arrived.notified().await;
        }
    }
}
