//! Finds a way to a spoke: a tunnel on this replica, or one on another.

use std::{pin::pin, sync::Arc, time::Duration};

use http::{HeaderValue, Request, Response, StatusCode};
use http_body::Body as _;
use spokewire_proto::{
    stream::{self, Kind},
    v1,
};
use spokewire_runtime::{
    body::{self, Body, BoxError},
    forward, grpc, link,
};
use tokio::time::Instant;

use crate::{
    Hub,
    directory::{Entry, Standing},
    refusal::Refusal,
};

/// Word that a tunnel has gone can reach a request before it reaches the spoke's entry.
const SHORTEST_WAIT: Duration = Duration::from_millis(50);
const LONGEST_WAIT: Duration = Duration::from_secs(5);
const MAX_ATTEMPTS: usize = 3;

impl Hub {
    pub fn spoke(&self, name: &str) -> Result<Arc<Entry>, Refusal> {
        self.directory.get(name).ok_or(Refusal::NoSuchSpoke)
    }

    /// The best tunnel to the spoke on any replica.
    pub fn tunnel(&self, entry: &Entry) -> Option<Arc<v1::Tunnel>> {
        let all =
            self.peers.tunnels(&entry.name).into_iter().chain(entry.summary().map(|(summary, _)| summary));
        all.filter(|tunnel| tunnel.spoke_uid == entry.uid)
            .max_by_key(|tunnel| (tunnel.serving, tunnel.connected_at_unix_ms))
    }

    /// Sends a caller's request, within the spoke's limits, and counts it.
    pub async fn deliver(
        &self,
        entry: Arc<Entry>,
        request: Request<Body>,
    ) -> Result<Response<Body>, Refusal> {
        let started = Instant::now();
        let (open, limit) = (
            OpenStream::count(entry.clone()),
            self.fleet.borrow().merged(&entry.record()).max_concurrent_streams(),
        );
        let sent = if entry.traffic.open_streams.get() > limit.into() {
            Err(Refusal::TooManyStreams(limit))
        } else if request.body().is_end_stream() {
            self.route(&entry, request).await
        } else {
            let counted = entry.clone();
            let count = move |bytes| _ = counted.traffic.bytes_to_spoke.add(bytes);
            self.route(&entry, request.map(|body| body::observed(body, count))).await
        };
        let code = match &sent {
            Ok(response) if response.headers().contains_key(stream::UPGRADE) => {
                StatusCode::SWITCHING_PROTOCOLS
            }
            Ok(response) => response.status(),
            Err(refusal) => refusal.code(),
        };
        let latency = started.elapsed();
        entry.traffic.answered(code, latency);
        self.metrics.answered(latency);
        Ok(sent?.map(|body| body::observed(body, move |bytes| open.received(bytes))))
    }

    /// Waits out a short gap between tunnels. It tries again only what is safe to repeat.
    async fn route(&self, entry: &Entry, mut request: Request<Body>) -> Result<Response<Body>, Refusal> {
        for attempts_left in (0..MAX_ATTEMPTS).rev() {
            let (opening, forwarded) = match self.choose(entry) {
                Some(route) => route,
                None => Box::pin(self.await_route(entry)).await?,
            };
            let spare = if attempts_left > 0 { forward::repeatable(&request) } else { None };
            if forwarded {
                let name = HeaderValue::try_from(&entry.name).map_err(|_| Refusal::NoSuchSpoke)?;
                request.headers_mut().insert(stream::SPOKE, name);
            }
            let refusal = match opening.send(request).await {
                Ok(response) if forwarded && response.headers().contains_key(stream::UNSENT) => {
                    Refusal::NotConnected
                }
                Ok(response) => return Ok(response),
                Err(error) => Refusal::Broken(error),
            };
            request = spare.ok_or(refusal)?;
            // Gives the replicas time to learn what has just happened.
            let _ = tokio::time::timeout(SHORTEST_WAIT, entry.rerouted.notified()).await;
        }
        Err(Refusal::NotConnected)
    }

    /// With whether it leads through another replica.
    fn choose(&self, entry: &Entry) -> Option<(link::Opening, bool)> {
        let here = |standing| Some((entry.open(standing)?, false));
        let elsewhere = || {
            let route = self.peers.route(&entry.name, &entry.uid).filter(|route| route.tunnel.serving)?;
            Some((route.link.open()?, true))
        };
        here(Standing::Serving).or_else(elsewhere).or_else(|| here(Standing::Retiring))
    }

    async fn await_route(&self, entry: &Entry) -> Result<(link::Opening, bool), Refusal> {
        let started = Instant::now();
        loop {
            let mut rerouted = pin!(entry.rerouted.notified());
            rerouted.as_mut().enable();
            let record = entry.record();
            if record.spec.suspended {
                return Err(Refusal::Suspended);
            }
            if let Some(route) = self.choose(entry) {
                return Ok(route);
            }
            let deadline = entry.gap_ends().clamp(started + SHORTEST_WAIT, started + LONGEST_WAIT);
            if tokio::time::timeout_at(deadline, rerouted).await.is_err() {
                let control_only = |tunnel: Arc<v1::Tunnel>| {
                    tunnel.status.as_ref().is_some_and(|status| status.control_only)
                };
                return Err(match self.tunnel(entry) {
                    _ if record.keys().is_empty() => Refusal::NotJoined,
                    tunnel if tunnel.clone().is_some_and(control_only) => Refusal::NotConforming,
                    _ => Refusal::NotConnected,
                });
            }
        }
    }
}

/// Sends what another replica forwarded. It goes no further, so no request is forwarded twice.
pub async fn deliver_here(
    entry: Option<Arc<Entry>>,
    request: Request<Body>,
) -> Result<Response<Body>, Refusal> {
    let least = if Kind::of(request.uri()) == Some(Kind::Control) {
        Standing::ControlOnly
    } else {
        Standing::Retiring
    };
    let opening = entry.and_then(|entry| entry.open(least)).ok_or(Refusal::NotConnected)?;
    let mut response = opening.send(request).await.map_err(Refusal::Broken)?;
    response.headers_mut().remove(stream::UNSENT);
    Ok(response)
}

/// Carries gRPC calls to a spoke's agent, whichever replica holds its tunnel.
#[derive(Clone)]
pub struct ToAgent(pub Arc<Hub>, pub Arc<Entry>);

impl grpc::Carrier for ToAgent {
    async fn carry(&self, mut request: Request<Body>) -> Result<Response<Body>, BoxError> {
        let Self(hub, entry) = self;
        let here = || entry.open(Standing::ControlOnly);
        let opening = here()
            .or_else(|| hub.peers.route(&entry.name, &entry.uid)?.link.open())
            .ok_or("it is not connected")?;
        request.headers_mut().insert(stream::SPOKE, entry.name.parse()?);
        Ok(opening.send(request).await?)
    }
}

struct OpenStream(Arc<Entry>);

impl OpenStream {
    fn count(entry: Arc<Entry>) -> Self {
        entry.traffic.open_streams.add(1);
        Self(entry)
    }

    fn received(&self, bytes: usize) {
        self.0.traffic.bytes_from_spoke.add(bytes);
    }
}

impl Drop for OpenStream {
    fn drop(&mut self) {
        self.0.traffic.open_streams.decrement();
    }
}
