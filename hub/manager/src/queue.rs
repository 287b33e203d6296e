//! A queue of names to reconcile. A name waits at most once, and is worked on by one worker at a time.

use std::{
    collections::{BTreeSet, HashMap},
    fmt,
    sync::Arc,
    time::Duration,
};

use futures::{StreamExt, stream::FuturesUnordered};
use parking_lot::Mutex;
use prometheus_client::{
    collector::Collector,
    encoding::DescriptorEncoder,
    metrics::{counter::Counter, histogram::Histogram},
    registry::Registry,
};
use spokewire_runtime::metrics::encode_gauges;
use tokio::{
    sync::Notify,
    time::{Instant, sleep_until},
};

use crate::metrics::{Labelled, seconds};

const FIRST_RETRY: Duration = Duration::from_millis(200);
const SLOWEST_RETRY: Duration = Duration::from_secs(15);

/// What to do with a name once it has been worked on.
pub enum Next {
    Done,
    After(Duration),
    Retry,
}

pub struct Queue {
    name: &'static str,
    state: Mutex<State>,
    added: Notify,
    adds: Counter,
    retries: Counter,
    wait_seconds: Histogram,
    work_seconds: Histogram,
}

#[derive(Default)]
struct State {
    /// The same entries twice: by time, and by name.
    schedule: BTreeSet<(Instant, String)>,
    due: HashMap<String, Instant>,
    running: HashMap<String, Instant>,
    failures: HashMap<String, u32>,
}

impl Queue {
    pub fn register<const N: usize>(names: [&'static str; N], registry: &mut Registry) -> [Arc<Self>; N] {
        let (adds, retries) = (Labelled::<Counter>::default(), Labelled::<Counter>::default());
        let (wait_seconds, work_seconds) = (seconds(), seconds());
        let queues = names.map(|name| {
            let labels = [("queue", name.to_owned())];
            Arc::new(Self {
                name,
                state: Mutex::default(),
                added: Notify::new(),
                adds: adds.get_or_create_owned(&labels),
                retries: retries.get_or_create_owned(&labels),
                wait_seconds: wait_seconds.get_or_create_owned(&labels),
                work_seconds: work_seconds.get_or_create_owned(&labels),
            })
        });
        registry.register("workqueue_adds", "Items added to the queue", adds);
        registry.register("workqueue_retries", "Items added again after a failure", retries);
        registry.register("workqueue_queue_duration_seconds", "How long a due item waited", wait_seconds);
        registry.register("workqueue_work_duration_seconds", "How long an item's work took", work_seconds);
        registry.register_collector(Box::new(Gauges(queues.to_vec())));
        queues
    }

    pub fn add(&self, name: &str) {
        self.add_after(name, Duration::ZERO);
    }

    /// If the name is already waiting, the earlier time stands.
    pub fn add_after(&self, name: &str, delay: Duration) {
        let Some(at) = Instant::now().checked_add(delay) else { return };
        let mut state = self.state.lock();
        match state.due.get(name) {
            Some(&due) if due <= at => return,
            Some(&due) => drop(state.schedule.remove(&(due, name.to_owned()))),
            None => drop(self.adds.inc()),
        }
        state.due.insert(name.to_owned(), at);
        state.schedule.insert((at, name.to_owned()));
        self.added.notify_one();
    }

    /// Whether the last work on this name failed.
    pub fn is_failing(&self, name: &str) -> bool {
        self.state.lock().failures.contains_key(name)
    }

    /// Forgets everything. For when [`run`](Self::run) has been dropped.
    pub fn clear(&self) {
        *self.state.lock() = State::default();
    }

    /// Never ends. Dropping it cancels the work in progress.
    pub async fn run<F: Future<Output = Next>>(&self, workers: usize, work: impl Fn(String) -> F) {
        let mut working = FuturesUnordered::new();
        loop {
            let mut wake = None;
            while working.len() < workers && wake.is_none() {
                match self.take() {
                    Ok(name) => {
                        let job = work(name.clone());
                        working.push(async move { (job.await, name) });
                    }
                    Err(due) => wake = Some(due),
                }
            }
            let wake = wake.flatten();
            tokio::select! {
                Some((next, name)) = working.next() => self.finish(&name, next),
                () = self.added.notified() => {}
                () = sleep_until(wake.unwrap_or_else(Instant::now)), if wake.is_some() => {}
            }
            // Work that finds nothing to do never waits, and there may be thousands of it.
            tokio::task::consume_budget().await;
        }
    }

    /// The first name that is due and free, or else when the next one will be due.
    fn take(&self) -> Result<String, Option<Instant>> {
        let (mut state, now) = (self.state.lock(), Instant::now());
        let entry = state.schedule.iter().find(|(_, name)| !state.running.contains_key(name)).ok_or(None)?;
        if entry.0 > now {
            return Err(Some(entry.0));
        }
        let entry = entry.clone();
        state.schedule.remove(&entry);
        let (due, name) = entry;
        state.due.remove(&name);
        state.running.insert(name.clone(), now);
        self.wait_seconds.observe((now - due).as_secs_f64());
        Ok(name)
    }

    fn finish(&self, name: &str, next: Next) {
        let mut state = self.state.lock();
        if let Some(start) = state.running.remove(name) {
            self.work_seconds.observe(start.elapsed().as_secs_f64());
        }
        let failures = state.failures.remove(name).unwrap_or(0);
        let delay = match next {
            Next::Done => return,
            Next::After(delay) => delay,
            Next::Retry => {
                state.failures.insert(name.to_owned(), failures.saturating_add(1));
                self.retries.inc();
                let delay = FIRST_RETRY.saturating_mul(2_u32.saturating_pow(failures)).min(SLOWEST_RETRY);
                delay.mul_f64(rand::random_range(0.5..1.0))
            }
        };
        drop(state);
        self.add_after(name, delay);
    }
}

struct Gauges(Vec<Arc<Queue>>);

impl fmt::Debug for Gauges {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.0.iter().map(|queue| queue.name)).finish()
    }
}

impl Collector for Gauges {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        let now = Instant::now();
        let mut gauge = |name, help, value: &dyn Fn(&State) -> f64| {
            let series = self.0.iter().map(|queue| ([("queue", queue.name)], value(&queue.state.lock())));
            encode_gauges(&mut encoder, name, help, series)
        };
        let age = |start: &Instant| (now - *start).as_secs_f64();
        gauge("workqueue_depth", "Items that are due and waiting.", &|state| {
            state.schedule.iter().take_while(|(due, _)| *due <= now).count() as f64
        })?;
        gauge("workqueue_unfinished_work_seconds", "The summed age of the work in progress.", &|state| {
            state.running.values().map(age).fold(0.0, |sum, age| sum + age)
        })?;
        gauge("workqueue_longest_running_work_seconds", "The age of the oldest work in progress.", &|state| {
            state.running.values().map(age).fold(0.0, f64::max)
        })
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::{sleep, timeout};

    use super::*;

    /// When each piece of work started, in milliseconds.
    async fn starts(queue: &Queue, work: impl AsyncFn(usize) -> Next) -> Vec<(String, u128)> {
        let (seen, start) = (&Mutex::new(Vec::new()), Instant::now());
        let run = queue.run(4, |name| {
            seen.lock().push((name, start.elapsed().as_millis()));
            work(seen.lock().len())
        });
        timeout(Duration::from_secs(100), run).await.unwrap_err();
        seen.lock().clone()
    }

    #[tokio::test(start_paused = true)]
    async fn a_name_added_during_its_work_runs_once_more_afterwards() {
        let [queue] = Queue::register(["test"], &mut Registry::default());
        queue.add_after("a", Duration::from_secs(50));
        queue.add("a");
        queue.add("a");
        let seen = starts(&queue, async |run| {
            if run == 1 {
                queue.add("a");
                queue.add("a");
                queue.add("b");
            }
            sleep(Duration::from_secs(1)).await;
            Next::Done
        });
        assert_eq!(seen.await, [("a".into(), 0), ("b".into(), 0), ("a".into(), 1000)]);
    }

    #[tokio::test(start_paused = true)]
    async fn retries_slow_down_and_never_stop() {
        let [queue] = Queue::register(["test"], &mut Registry::default());
        queue.add("a");
        let seen = starts(&queue, async |_| Next::Retry).await;
        let gaps: Vec<_> = seen.windows(2).map(|pair| pair[1].1 - pair[0].1).collect();
        assert!(gaps[0] <= 201, "{gaps:?}");
        assert!(gaps.len() > 10 && gaps[7..].iter().all(|gap| (7_500..=15_001).contains(gap)), "{gaps:?}");
    }
}
