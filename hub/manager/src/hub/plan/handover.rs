//! Moves agents to a new tunnel address before the old one goes.

use std::time::Duration;

use k8s_openapi::{apimachinery::pkg::apis::meta::v1::Time, jiff::Timestamp};
use serde::{Deserialize, Serialize};

use super::{Address, locate::Location};
use crate::{spokes::Audience, verdict::Verdict};

/// How long an old address waits for agents that are not connected.
const WAIT_FOR_ABSENT: Duration = Duration::from_secs(3600);
const FALLBACK_LIFETIME: Duration = Duration::from_secs(7 * 86_400);
/// Bounds the certificate and the settings if addresses keep changing. The oldest stay, since more agents know them.
const MOST_LEAVING: usize = 32;

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Handover {
    /// Empty while the address is not known.
    pub current: Vec<Address>,
    /// Still served, since some agents know no other.
    pub leaving: Vec<Address>,
    /// No longer served. Agents try them last, so that undoing a mistyped change brings the fleet back.
    fallback: Vec<Address>,
    /// When `current` last changed.
    since: Option<Time>,
}

impl Handover {
    /// `audience` refers to the settings that hold this state as it was.
    pub fn advance(&mut self, location: &Location, audience: &Audience, now: Timestamp) {
        if location.addresses != self.current {
            self.leaving.append(&mut self.current);
            self.current = location.addresses.clone();
            self.leaving.retain(|address| !self.current.contains(address));
            self.leaving.truncate(MOST_LEAVING);
            self.fallback.retain(|address| !self.current.contains(address));
            self.since = Some(Time(now));
        } else if !self.leaving.is_empty() {
            let waited = audience.absent == 0 || self.age(now) >= WAIT_FOR_ABSENT;
            if location.problem.is_none() && audience.lagging == 0 && waited {
                self.fallback = std::mem::take(&mut self.leaving);
            }
        } else if self.age(now) >= FALLBACK_LIFETIME {
            self.fallback.clear();
        }
        if audience.joined == 0 && location.problem.is_none() {
            self.leaving.clear();
            self.fallback.clear();
        }
    }

    fn age(&self, now: Timestamp) -> Duration {
        self.since.as_ref().and_then(|since| now.duration_since(since.0).try_into().ok()).unwrap_or_default()
    }

    pub fn served(&self) -> impl Iterator<Item = &Address> {
        self.current.iter().chain(&self.leaving)
    }

    pub fn to_dial(&self) -> impl Iterator<Item = &Address> {
        self.served().chain(&self.fallback)
    }

    /// Soon at first, and more rarely as it drags on.
    pub fn next_check(&self, now: Timestamp) -> Option<Timestamp> {
        (!self.leaving.is_empty()).then(|| now + (self.age(now) / 4).max(Duration::from_secs(1)))
    }

    pub fn verdict(&self, audience: &Audience) -> Verdict {
        if self.leaving.is_empty() {
            return Verdict::yes("Exposed", "the tunnel and the gateway have their addresses");
        }
        let old = Vec::from_iter(self.leaving.iter().map(ToString::to_string)).join(", ");
        let wait = match audience.absent {
            0 => "until the connected agents have the new address",
            _ => "until every agent has the new address, or for an hour if some stay away",
        };
        Verdict::yes("HandingOver", format!("the tunnel is still served at {old}, {wait}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_old_address_goes_only_when_the_new_one_works_and_agents_know_it() {
        let (start, minute) = (Timestamp::now(), Duration::from_secs(60));
        let mut handover = Handover::default();
        let mut step = |hosts: &str, works: bool, lagging, absent, minutes| {
            let location = Location {
                addresses: hosts.split_whitespace().map(|host| Address::new(host, 1)).collect(),
                problem: (!works).then(|| Verdict::no("AddressPending", "")),
            };
            handover.advance(&location, &Audience { joined: 5, lagging, absent }, start + minute * minutes);
            let hosts =
                |list: &[Address]| String::from_iter(list.iter().map(|address| address.host.as_str()));
            [&handover.current, &handover.leaving, &handover.fallback].map(|list| hosts(list)).join("|")
        };
        assert_eq!(step("a", true, 0, 0, 0), "a||");
        assert_eq!(step("", false, 0, 0, 0), "|a|");
        assert_eq!(step("", false, 0, 0, 100), "|a|");
        assert_eq!(step("b", true, 0, 0, 100), "b|a|");
        assert_eq!(step("c", true, 0, 0, 100), "c|ab|");
        assert_eq!(step("c", true, 0, 1, 159), "c|ab|");
        assert_eq!(step("c", true, 1, 0, 161), "c|ab|");
        assert_eq!(step("c", false, 0, 0, 161), "c|ab|");
        assert_eq!(step("c", true, 0, 1, 161), "c||ab");
        assert_eq!(step("a", true, 0, 0, 162), "a|c|b");
        assert_eq!(step("a", true, 0, 0, 162), "a||c");
        assert_eq!(step("a", true, 0, 0, 20_000), "a||");
    }
}
