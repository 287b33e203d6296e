//! What a process is waiting for before it can serve.

use std::{borrow::Cow, sync::Arc};

use parking_lot::Mutex;
use slab::Slab;

#[derive(Clone, Debug, Default)]
pub struct Readiness(Arc<Mutex<Slab<Cow<'static, str>>>>);

/// Keeps the process unready until it is dropped.
#[derive(Debug)]
#[must_use]
pub struct Blocker {
    readiness: Readiness,
    slot: usize,
}

impl Readiness {
    /// `name` completes "waiting for".
    pub fn blocker(&self, name: impl Into<Cow<'static, str>>) -> Blocker {
        Blocker { slot: self.0.lock().insert(name.into()), readiness: self.clone() }
    }

    /// Sorted. The process is ready when there are none.
    pub fn blockers(&self) -> Vec<Cow<'static, str>> {
        let mut names: Vec<_> = self.0.lock().iter().map(|(_, name)| name.clone()).collect();
        names.sort();
        names.dedup();
        names
    }
}

impl Drop for Blocker {
    fn drop(&mut self) {
        self.readiness.0.lock().remove(self.slot);
    }
}
