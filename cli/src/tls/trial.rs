//! What a profile would break, as the hub and the agents find by trying it.

use std::fmt::{self, Display};

use anyhow::{Context, Result};
use spokewire_api::report::{SpokeTrial, TLS_TRIAL_PATH, TrialReport, TrialRequest};

use super::change::Change;
use crate::{
    gateway::Gateway,
    hub::Hub,
    output::{clean, counted, some_of},
};

pub struct Trial {
    report: TrialReport,
    /// A spoke's own profile does not govern the gateway.
    central: bool,
}

impl Trial {
    pub async fn run(hub: &Hub, change: &Change) -> Result<Self> {
        let request = TrialRequest { profile: change.profile.to_data(), spokes: change.spoke_names() };
        let report = async { Gateway::connect(hub).await?.post(TLS_TRIAL_PATH, &request).await };
        Ok(Self {
            report: report.await.context("cannot try the profile")?,
            central: request.spokes.is_empty(),
        })
    }

    /// Why the change should need `--force`. Callers are not a reason: anyone can offer an old handshake,
    /// and refusing it is what the change is for.
    pub fn objection(&self) -> Option<String> {
        let breaks = |spoke: &&SpokeTrial| {
            spoke.problem.is_some() || spoke.services.iter().any(|service| service.problem.is_some())
        };
        let broken: Vec<_> = self.answered().filter(breaks).map(|spoke| &spoke.name).collect();
        (!broken.is_empty()).then(|| format!("this profile cannot be met on {}", some_of(&broken)))
    }

    fn answered(&self) -> impl Iterator<Item = &SpokeTrial> {
        self.report.spokes.iter().filter(|spoke| spoke.answered)
    }
}

impl Display for Trial {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let refusing: Vec<_> =
            self.answered().filter_map(|spoke| Some((spoke, spoke.problem.as_ref()?))).collect();
        let able = self.answered().count() - refusing.len();
        writeln!(f, "Spokes: {able} of {} can follow", self.report.spokes.len())?;
        for (spoke, problem) in refusing {
            writeln!(f, "  {} cannot: {}", clean(&spoke.name), clean(problem))?;
        }
        let silent: Vec<_> =
            self.report.spokes.iter().filter(|spoke| !spoke.answered).map(|spoke| &spoke.name).collect();
        if !silent.is_empty() {
            writeln!(f, "  not tried, for want of an answer: {}", clean(&some_of(&silent)))?;
        }

        let share = |failing: u64, all: u64| {
            format!(
                "{failing} of {} would have failed",
                counted(usize::try_from(all).unwrap_or(usize::MAX), "recent handshake")
            )
        };
        if self.central {
            writeln!(
                f,
                "Callers: {}",
                share(self.report.failing_caller_handshakes, self.report.caller_handshakes)
            )?;
        }
        let services =
            || self.answered().flat_map(|spoke| spoke.services.iter().map(move |service| (spoke, service)));
        let handshakes = |only_failing: bool| {
            let counted = services().filter(|(_, service)| !only_failing || service.problem.is_some());
            counted.fold(0, |sum: u64, (_, service)| sum.saturating_add(service.recent_handshakes))
        };
        writeln!(f, "Services: {}", share(handshakes(true), handshakes(false)))?;
        services().try_for_each(|(spoke, service)| match &service.problem {
            Some(problem) => {
                writeln!(f, "  {}", clean(&format!("{} {}: {problem}", spoke.name, service.service)))
            }
            None => Ok(()),
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn trial(spokes: serde_json::Value) -> Trial {
        let report = json!({"callerHandshakes": 9, "failingCallerHandshakes": 2, "spokes": spokes});
        Trial { report: serde_json::from_value(report).unwrap(), central: true }
    }

    #[test]
    fn only_a_spoke_that_answered_can_object() {
        let absent = json!({"name": "a", "answered": false, "problem": "not connected", "services": []});
        assert_eq!(trial(json!([absent])).objection(), None);

        let trial = trial(json!([
            absent,
            {"name": "b", "answered": true, "problem": "no\u{1b}[2J", "services": []},
            {"name": "c", "answered": true, "services": [
                {"service": "n/old:443", "recentHandshakes": 3, "problem": "TLS 1.2 only"},
                {"service": "n/new:443", "recentHandshakes": 4},
            ]},
        ]));
        assert_eq!(trial.objection().unwrap(), "this profile cannot be met on b, c");
        assert_eq!(
            trial.to_string().lines().collect::<Vec<_>>(),
            [
                "Spokes: 1 of 3 can follow",
                r"  b cannot: no\u{1b}[2J",
                "  not tried, for want of an answer: a",
                "Callers: 2 of 9 recent handshakes would have failed",
                "Services: 3 of 7 recent handshakes would have failed",
                "  c n/old:443: TLS 1.2 only",
            ]
        );
    }
}
