//! Leader election by a Lease. Every write is a compare-and-swap, and only local clocks are trusted.

use std::time::Duration;

use k8s_openapi::{
    api::coordination::v1::{Lease, LeaseSpec},
    apimachinery::pkg::apis::meta::v1::MicroTime,
    jiff::Timestamp,
};
use kube::{
    Api,
    api::{ObjectMeta, PostParams},
};
use spokewire_api::names::MANAGER_LEASE;
use tokio::time::{Instant, sleep, timeout, timeout_at};

use crate::{
    Context,
    failure::{Failure, Stage, unless_outdated},
};

/// How long a standby must see the Lease unchanged before it takes over.
const LEASE_DURATION: Duration = Duration::from_secs(15);
/// A leader that has not renewed for this long stops, well before another can start.
const RENEW_DEADLINE: Duration = Duration::from_secs(10);
const INTERVAL: Duration = Duration::from_secs(2);

pub struct Election<'a> {
    context: &'a Context,
    leases: Api<Lease>,
    /// When this process's latest term began, in microseconds. It tells apart two managers of one name.
    term: Option<i64>,
    /// When the last successful write was sent.
    renewed: Instant,
    /// Another's record, and when it was first seen.
    seen: Option<(LeaseSpec, Instant)>,
}

impl<'a> Election<'a> {
    pub fn new(context: &'a Context) -> Self {
        Self { context, leases: context.api(), term: None, renewed: Instant::now(), seen: None }
    }

    /// Ends when this process leads.
    pub async fn win(&mut self) {
        loop {
            match timeout(RENEW_DEADLINE, self.claim()).await {
                Ok(Ok(true)) => return,
                Ok(Err(failure)) => self.context.metrics.failed(&failure),
                Ok(Ok(false)) | Err(_) => {}
            }
            sleep(INTERVAL).await;
        }
    }

    /// Renews the Lease, and ends when this process can no longer be sure that it leads.
    pub async fn hold(&mut self) {
        loop {
            let deadline = self.renewed + RENEW_DEADLINE;
            let renew = async {
                sleep(INTERVAL).await;
                self.claim().await
            };
            match timeout_at(deadline, renew).await {
                Ok(Ok(true)) => {}
                Ok(Err(failure)) => self.context.metrics.failed(&failure),
                Ok(Ok(false)) | Err(_) => return,
            }
        }
    }

    /// Lets a standby take over at once. If that fails, the Lease runs out.
    pub async fn release(&self) {
        let release = async {
            let mut lease = self.leases.get(MANAGER_LEASE).await?;
            let Some(spec) = lease.spec.as_mut().filter(|spec| self.is_mine(spec)) else { return Ok(()) };
            spec.holder_identity = None;
            self.leases.replace(MANAGER_LEASE, &PostParams::default(), &lease).await.map(drop)
        };
        if self.term.is_some() && !matches!(timeout(INTERVAL * 2, release).await, Ok(Ok(()))) {
            tracing::warn!("could not release the Lease, so a standby must wait for it to run out");
        }
    }

    fn is_mine(&self, spec: &LeaseSpec) -> bool {
        // Before its first term, a Lease in this name is that of the process which this one replaces.
        let began = spec.acquire_time.as_ref().map(|time| time.0.as_microsecond());
        spec.holder_identity.as_ref() == Some(&self.context.name)
            && (self.term.is_none() || self.term == began)
    }

    fn has_run_out(&mut self, spec: &LeaseSpec) -> bool {
        if self.seen.as_ref().is_none_or(|(seen, _)| seen != spec) {
            self.seen = Some((spec.clone(), Instant::now()));
        }
        self.seen.as_ref().is_some_and(|(_, since)| since.elapsed() >= LEASE_DURATION)
    }

    /// Takes or renews the Lease, unless another holds it.
    async fn claim(&mut self) -> Result<bool, Failure> {
        let cannot = || Stage::Election.cannot(format!("take or renew the Lease {MANAGER_LEASE}"));
        let found = self.leases.get_opt(MANAGER_LEASE).await.map_err(cannot())?;
        let old = found.as_ref().and_then(|lease| lease.spec.clone()).unwrap_or_default();
        let vacant = old.holder_identity.as_ref().is_none_or(String::is_empty);
        let mine = self.is_mine(&old);
        if !mine && !vacant && !self.has_run_out(&old) {
            return Ok(false);
        }

        let (sent, now) = (Instant::now(), MicroTime(Timestamp::now()));
        let began = old.acquire_time.filter(|_| mine && self.term.is_some()).unwrap_or_else(|| now.clone());
        self.term = Some(began.0.as_microsecond());
        let spec = Some(LeaseSpec {
            holder_identity: Some(self.context.name.clone()),
            lease_duration_seconds: Some(LEASE_DURATION.as_secs() as i32),
            lease_transitions: Some(
                old.lease_transitions.map_or(0, |count| count.saturating_add((!mine).into())),
            ),
            acquire_time: Some(began),
            renew_time: Some(now),
            ..LeaseSpec::default()
        });
        let params = PostParams::default();
        let written = match found {
            Some(lease) => self.leases.replace(MANAGER_LEASE, &params, &Lease { spec, ..lease }).await,
            None => {
                let metadata = ObjectMeta { name: Some(MANAGER_LEASE.into()), ..ObjectMeta::default() };
                self.leases.create(&params, &Lease { metadata, spec }).await
            }
        };
        self.renewed = match unless_outdated(written).map_err(cannot())? {
            Some(_) => sent,
            None => return Ok(false),
        };
        Ok(true)
    }
}
