//! `--wait`: follows a change until every spoke complies.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt::Write as _,
    pin::pin,
    time::Duration,
};

use anyhow::{Result, bail};
use futures::StreamExt;
use kube::{
    Api, ResourceExt,
    runtime::watcher::{self, Event},
};
use spokewire_api::{ProxyConfiguration, Spoke, names};
use spokewire_runtime::{tls::Profile, watch};

use super::{
    change::Change,
    compliance::{self, Compliance},
};
use crate::{
    hub::Hub,
    output::{self, clean, counted},
};

/// How often the fleet is judged.
const TICK: Duration = Duration::from_millis(250);

/// Watches, since listing a large fleet again and again would load the API server in mid-rotation.
pub async fn wait(hub: &Hub, change: &Change, limit: Duration) -> Result<()> {
    let configuration =
        watch::named(Api::<ProxyConfiguration>::all(hub.client.clone()), names::CONFIGURATION);
    let mut events = pin!(watch::events(hub.spokes(), watcher::Config::default()));
    let mut fleet = Fleet { chosen: change.spoke_names().into_iter().collect(), ..Fleet::default() };
    let (mut ticks, mut deadline) = (tokio::time::interval(TICK), pin!(tokio::time::sleep(limit)));
    let mut shown = String::new();
    loop {
        let expired = tokio::select! {
            Some(event) = events.next() => {
                fleet.update(event);
                continue;
            }
            _ = ticks.tick() => false,
            () = &mut deadline => true,
        };
        let central = configuration.borrow().present().and_then(|seen| compliance::central(seen).ok());
        let central = central.filter(|central| !fleet.chosen.is_empty() || *central == change.profile);
        let state = match (central, &fleet.spokes) {
            (None, _) => Err("the manager has not accepted the profile"),
            (_, None) => Err("the Spokes have not been listed"),
            (Some(central), Some(spokes)) => Ok(Progress::of(spokes.values(), &central)),
        };
        let waited = humantime::format_duration(limit);
        match state {
            Ok(progress) if progress.lagging.is_empty() => return output::line(progress.summary()),
            Ok(progress) if expired => bail!("gave up after {waited}: {}", progress.details()),
            Err(why) if expired => bail!("gave up after {waited}: {why}; `spokewire doctor` may say why"),
            Ok(progress) if progress.summary() != shown => {
                shown = progress.summary();
                output::note(&shown);
            }
            _ => {}
        }
    }
}

/// The chosen Spokes, or all if none is chosen.
#[derive(Default)]
struct Fleet {
    chosen: BTreeSet<String>,
    /// `None` until the first list ends.
    spokes: Option<BTreeMap<String, Spoke>>,
    listed: BTreeMap<String, Spoke>,
}

impl Fleet {
    fn update(&mut self, event: Event<Spoke>) {
        let wanted = |spoke: &Spoke| self.chosen.is_empty() || self.chosen.contains(&spoke.name_any());
        match (event, &mut self.spokes) {
            (Event::Init, _) => self.listed.clear(),
            (Event::InitApply(spoke), _) if wanted(&spoke) => {
                drop(self.listed.insert(spoke.name_any(), spoke))
            }
            (Event::InitDone, spokes) => *spokes = Some(std::mem::take(&mut self.listed)),
            (Event::Apply(spoke), Some(spokes)) if wanted(&spoke) => {
                drop(spokes.insert(spoke.name_any(), spoke))
            }
            (Event::Delete(spoke), Some(spokes)) => drop(spokes.remove(&spoke.name_any())),
            _ => {}
        }
    }
}

#[derive(Default)]
struct Progress {
    compliant: usize,
    /// Each with the reason.
    lagging: Vec<(String, String)>,
    /// These can carry no traffic, and get the profile before they do.
    passed_over: usize,
}

impl Progress {
    fn of<'a>(spokes: impl Iterator<Item = &'a Spoke>, central: &Profile) -> Self {
        let mut progress = Self::default();
        for spoke in spokes {
            match Compliance::of(spoke, central) {
                Compliance::Compliant => progress.compliant += 1,
                Compliance::Lagging(why) => progress.lagging.push((spoke.name_any(), why)),
                Compliance::Offline => progress.lagging.push((spoke.name_any(), "it is offline".to_owned())),
                Compliance::Suspended | Compliance::NotJoined => progress.passed_over += 1,
            }
        }
        progress
    }

    fn summary(&self) -> String {
        let mut line = format!(
            "Compliant: {} of {}",
            self.compliant,
            counted(self.compliant + self.lagging.len(), "spoke")
        );
        if self.passed_over > 0 {
            let _ = write!(line, " (and {} suspended or not joined)", self.passed_over);
        }
        line
    }

    fn details(&self) -> String {
        let heading = format!("{} did not comply", counted(self.lagging.len(), "spoke"));
        self.lagging.iter().fold(heading, |text, (name, why)| text + &format!("\n  {name}: {}", clean(why)))
    }
}
