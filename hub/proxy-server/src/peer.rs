//! The peer port: what this replica tells the others and the manager, and what it carries for them.

use std::{collections::HashSet, sync::Arc};

use futures::stream::{self, BoxStream};
use http::HeaderValue;
use spokewire_proto::{
    http2::Limits,
    stream::{SPOKE, UNSENT},
    v1::{
        ReportReply, ReportRequest, SpokeTunnel, TunnelChanges, WatchTunnelsRequest,
        peer_server::{Peer, PeerServer},
    },
};
use spokewire_runtime::{body::Body, changes::Subscription, forward, grpc, link, listener::Connection};
use tonic::{Request, Response};

use crate::{Hub, refusal::Refusal, report, router};

/// Keeps each message small, however large the fleet.
const SPOKES_PER_MESSAGE: usize = 256;

pub async fn serve(hub: Arc<Hub>, Connection { io, probation, .. }: Connection) {
    // The others dial for as long as the Lease stands, and would take each link for a recovery.
    if hub.drain.peers.closing.is_cancelled() {
        return;
    }
    probation.pass();
    let closing = hub.drain.peers.closing.cancelled();
    let served = link::serve(io, Limits::LINK, &hub.budget, closing, |request| answer(hub.clone(), request));
    if let Err(error) = hub.drain.peers.open.track_future(served).await {
        tracing::debug!(%error, "a link from a replica failed");
    }
}

async fn answer(hub: Arc<Hub>, mut request: http::Request<Body>) -> http::Response<Body> {
    let Some(spoke) = request.headers_mut().remove(SPOKE) else {
        return Box::pin(grpc::answer(PeerServer::new(Reporter(hub)), request)).await;
    };
    let (spoke, is_watch) = (spoke.to_str().unwrap_or_default(), forward::is_watch(&request));
    match router::deliver_here(hub.directory.get(spoke), request).await {
        Ok(response) if is_watch => forward::end_between_events(response, &hub.drain.watch_cutoff),
        Ok(response) => response,
        Err(refusal) => {
            let mut response = refusal.response(spoke);
            if matches!(refusal, Refusal::NotConnected) {
                response.headers_mut().insert(UNSENT, HeaderValue::from_static("true"));
            }
            response
        }
    }
}

struct Reporter(Arc<Hub>);

#[tonic::async_trait]
impl Peer for Reporter {
    type WatchTunnelsStream = BoxStream<'static, tonic::Result<TunnelChanges>>;

    async fn watch_tunnels(
        &self,
        _: Request<WatchTunnelsRequest>,
    ) -> tonic::Result<Response<Self::WatchTunnelsStream>> {
        let hub = self.0.clone();
        let changes = hub.directory.changes.subscribe();
        let held = hub.directory.all().into_iter().filter(|entry| entry.summary().is_some());
        let watch = Watch {
            unsent: held.map(|entry| entry.name.clone()).collect(),
            changes,
            hub,
            told_draining: None,
        };
        let messages = stream::unfold(watch, async |mut watch| Some((Ok(watch.next().await?), watch)));
        Ok(Response::new(Box::pin(messages)))
    }

    async fn report(&self, request: Request<ReportRequest>) -> tonic::Result<Response<ReportReply>> {
        Ok(Response::new(report::local(&self.0, request.get_ref())))
    }
}

struct Watch {
    hub: Arc<Hub>,
    changes: Subscription,
    unsent: Vec<String>,
    /// None before the first message.
    told_draining: Option<bool>,
}

impl Watch {
    async fn next(&mut self) -> Option<TunnelChanges> {
        let drain = &self.hub.drain;
        if self.unsent.is_empty() && self.told_draining.is_some() {
            self.unsent = Vec::from_iter(tokio::select! {
                names = self.changes.next() => names,
                () = drain.begun.cancelled(), if self.told_draining == Some(false) => HashSet::new(),
                () = drain.peers.closing.cancelled() => return None,
            });
        }
        let names = self.unsent.split_off(self.unsent.len().saturating_sub(SPOKES_PER_MESSAGE));
        let spokes = names.into_iter().map(|spoke| {
            let summary = self.hub.directory.get(&spoke).and_then(|entry| entry.summary());
            SpokeTunnel { spoke, tunnel: summary.map(|(tunnel, _)| Arc::unwrap_or_clone(tunnel)) }
        });
        let draining = *self.told_draining.insert(drain.begun.is_cancelled());
        Some(TunnelChanges { spokes: spokes.collect(), complete: self.unsent.is_empty(), draining })
    }
}
