//! What the page shows, kept current.

use std::{
    collections::{BTreeMap, HashMap, VecDeque},
    pin::pin,
    sync::Arc,
    time::Duration,
};

use anyhow::Result;
use futures::StreamExt;
use kube::{
    ResourceExt,
    runtime::{
        WatchStreamExt,
        watcher::{self, Event},
    },
};
use parking_lot::Mutex;
use serde::Serialize;
use serde_json::{Value, json};
use spokewire_api::{ProxyConfiguration, Spoke};
use spokewire_runtime::tls::Profile;
use tokio::time::sleep;

use crate::{
    hub::{Hub, Selection},
    output::describe,
    summary::{HubSummary, SpokeSummary},
    tls::compliance::{self, Compliance},
    traffic::{Meter, Rates, Reading},
};

const INTERVAL: Duration = Duration::from_secs(2);
/// Readings kept for each spoke's detail, and how many of them its sparkline shows.
const HISTORY: usize = 60;
const SPARKLINE: usize = 30;

pub struct Fleet {
    hub: Hub,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    configuration: Option<ProxyConfiguration>,
    central: Option<Profile>,
    spokes: BTreeMap<String, Entry>,
    replicas: u32,
    total: History,
    traffic: HashMap<String, History>,
    /// By source, why it is stale.
    failures: BTreeMap<&'static str, String>,
}

/// Judged when it changes, not for each request.
struct Entry {
    spoke: Spoke,
    summary: SpokeSummary,
    compliance: Option<Compliance>,
}

#[derive(Default, Serialize)]
struct History(VecDeque<Rates>);

#[derive(Serialize)]
pub struct View<'a> {
    hub: Option<HubSummary>,
    failures: Vec<&'a String>,
    replicas: u32,
    history: &'a History,
    spokes: Vec<Row<'a>>,
}

#[derive(Serialize)]
struct Row<'a> {
    #[serde(flatten)]
    summary: &'a SpokeSummary,
    compliance: Option<&'static str>,
    rates: Option<&'a Rates>,
    /// The request rate, as one digit for each reading.
    sparkline: String,
}

impl History {
    fn push(&mut self, rates: Rates) {
        self.0.drain(..self.0.len().saturating_sub(HISTORY - 1));
        self.0.push_back(rates);
    }

    fn sparkline(&self) -> String {
        let rates =
            self.0.range(self.0.len().saturating_sub(SPARKLINE)..).map(|rates| rates.requests_per_second);
        let peak = rates.clone().fold(f64::MIN_POSITIVE, f64::max);
        rates.map(|rate| char::from(b'0' + (rate / peak * 9.0).ceil() as u8)).collect()
    }
}

impl State {
    fn entry(&self, mut spoke: Spoke) -> (String, Entry) {
        spoke.metadata.managed_fields = None;
        let compliance = self.central.as_ref().map(|central| Compliance::of(&spoke, central));
        (spoke.name_any(), Entry { summary: SpokeSummary::of(&spoke), compliance, spoke })
    }

    fn replace_spokes(&mut self, spokes: impl IntoIterator<Item = Spoke>) {
        self.spokes = spokes.into_iter().map(|spoke| self.entry(spoke)).collect();
    }

    fn configure(&mut self, configuration: ProxyConfiguration) {
        let central = compliance::central(&configuration).ok();
        self.configuration = Some(configuration);
        if central != self.central {
            self.central = central;
            let entries = std::mem::take(&mut self.spokes);
            self.replace_spokes(entries.into_values().map(|entry| entry.spoke));
        }
    }

    fn record(&mut self, reading: Reading) {
        self.replicas = reading.replicas;
        self.total.push(reading.total());
        let mut before = std::mem::take(&mut self.traffic);
        for spoke in reading.spokes {
            let mut history = before.remove(&spoke.name).unwrap_or_default();
            history.push(spoke.rates);
            self.traffic.insert(spoke.name, history);
        }
    }
}

impl Fleet {
    /// Fails at once for a user who may not see the fleet.
    pub async fn load(hub: Hub) -> Result<Arc<Self>> {
        let mut state = State::default();
        state.configure(hub.configuration().await?);
        state.replace_spokes(hub.select(&Selection::default()).await?);
        Ok(Arc::new(Self { hub, state: state.into() }))
    }

    /// Never ends. Each source goes on while another hangs.
    pub async fn follow(&self) {
        let configuration = async {
            loop {
                sleep(INTERVAL).await;
                self.take("configuration", self.hub.configuration().await, State::configure);
            }
        };
        let traffic = async {
            let mut meter = Meter::new(self.hub.clone());
            loop {
                self.take("traffic", meter.read().await, State::record);
                sleep(INTERVAL).await;
            }
        };
        tokio::select! { () = configuration => {}, () = traffic => {}, () = self.follow_spokes() => {} }
    }

    async fn follow_spokes(&self) {
        let mut events =
            pin!(watcher::watcher(self.hub.spokes(), watcher::Config::default()).default_backoff());
        let mut listed = Vec::new();
        while let Some(event) = events.next().await {
            let event = anyhow::Context::context(event, "cannot watch the Spokes");
            self.take("spokes", event, |state, event| match event {
                Event::Init => listed.clear(),
                Event::InitApply(spoke) => listed.push(spoke),
                Event::InitDone => state.replace_spokes(std::mem::take(&mut listed)),
                Event::Apply(spoke) => {
                    let (name, entry) = state.entry(spoke);
                    state.spokes.insert(name, entry);
                }
                Event::Delete(spoke) => drop(state.spokes.remove(&spoke.name_any())),
            });
        }
    }

    fn take<T>(&self, source: &'static str, outcome: Result<T>, apply: impl FnOnce(&mut State, T)) {
        let mut state = self.state.lock();
        match outcome {
            Ok(value) => {
                state.failures.remove(source);
                apply(&mut state, value);
            }
            Err(error) => drop(state.failures.insert(source, describe(&error))),
        }
    }

    pub fn view<T>(&self, render: impl FnOnce(&View<'_>) -> T) -> T {
        let state = self.state.lock();
        let rows = state.spokes.iter().map(|(name, entry)| {
            let history = state.traffic.get(name);
            Row {
                summary: &entry.summary,
                compliance: entry.compliance.as_ref().map(Compliance::name),
                rates: history.and_then(|history| history.0.back()),
                sparkline: history.map(History::sparkline).unwrap_or_default(),
            }
        });
        render(&View {
            hub: state.configuration.as_ref().map(HubSummary::of),
            failures: state.failures.values().collect(),
            replicas: state.replicas,
            history: &state.total,
            spokes: rows.collect(),
        })
    }

    pub fn detail(&self, name: &str) -> Option<Value> {
        let state = self.state.lock();
        let Entry { spoke, summary, compliance } = state.spokes.get(name)?;
        Some(json!({
            "summary": summary,
            "compliance": compliance,
            "exposedServices": spoke.spec.settings.exposed_services,
            "status": spoke.status,
            "history": state.traffic.get(name),
        }))
    }
}
