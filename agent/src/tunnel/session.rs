//! One tunnel, and the gRPC service through which the hub steers it.

use std::{sync::Arc, time::Duration};

use futures::stream::BoxStream;
use spokewire_proto::{
    http2::Limits,
    stream::Kind,
    v1::{
        AgentMessage, AgentStatus, HubMessage, MetricsReply, MetricsRequest, Retire, TlsProfile,
        TryProfileReply, TryProfileRequest, agent_message,
        agent_server::{self, AgentServer},
        hub_message,
    },
};
use spokewire_runtime::{grpc, link, metrics, status, tls::Negotiated};
use tokio::{
    sync::{mpsc, watch},
    time::Instant,
};
use tokio_stream::wrappers::ReceiverStream;
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use tonic::{Request, Response, Streaming};

use super::dial::Dialled;
use crate::{
    Agent,
    identity::{Key, Membership},
};

/// How long a tunnel that no longer conforms keeps serving while no replacement can be had.
const CONFORMANCE_GRACE: Duration = Duration::from_secs(30);

pub struct Tunnel {
    agent: Arc<Agent>,
    negotiated: Negotiated,
    joined_with: String,
    key: String,
    /// The hub's first address when this tunnel was dialled.
    preferred_address: Option<String>,
    address: String,
    phase: watch::Sender<Phase>,
    replace: CancellationToken,
    retiring: CancellationToken,
    cut: CancellationToken,
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    AwaitingSettings,
    Serving,
    /// It breaks the TLS profile, so it carries only settings and status.
    ControlOnly,
    Closed,
}

impl Tunnel {
    pub fn spawn(
        agent: Arc<Agent>,
        dialled: Dialled,
        member: &Membership,
        key: &Key,
        tasks: &TaskTracker,
    ) -> Arc<Self> {
        let Dialled { io, negotiated, address } = dialled;
        let tunnel = Arc::new(Self {
            agent,
            negotiated,
            joined_with: member.joined_with.clone(),
            key: key.fingerprint.clone(),
            preferred_address: member.hub_addresses.first().cloned(),
            address,
            phase: watch::Sender::new(Phase::AwaitingSettings),
            replace: CancellationToken::new(),
            retiring: CancellationToken::new(),
            cut: CancellationToken::new(),
        });
        let this = tunnel.clone();
        tasks.spawn(async move {
            tracing::info!(hub = this.address, "tunnel open");
            this.agent.metrics.tunnels.inc();
            let serving =
                link::serve(io, Limits::LINK, &this.agent.budget, std::future::pending(), |request| {
                    let this = this.clone();
                    async move {
                        match Kind::of(request.uri()) {
                            Some(Kind::Control) => {
                                Box::pin(grpc::answer(AgentServer::new(Control(this)), request)).await
                            }
                            _ if !this.is_serving() => status::response(
                                http::StatusCode::SERVICE_UNAVAILABLE,
                                "the tunnel does not meet the TLS profile",
                            ),
                            kind => this.agent.proxy.answer(kind, request).await,
                        }
                    }
                });
            match this.cut.run_until_cancelled(serving).await {
                Some(Err(error)) if !this.retiring.is_cancelled() => {
                    tracing::warn!(hub = this.address, %error, "tunnel lost")
                }
                _ => tracing::info!(hub = this.address, "tunnel closed"),
            }
            this.agent.metrics.tunnels.dec();
            this.phase.send_replace(Phase::Closed);
            this.replace.cancel();
        });
        tunnel
    }

    /// Waits for the hub's first settings. If this fails or is dropped, the tunnel is cut.
    pub async fn established(self: Arc<Self>, timeout: Duration) -> anyhow::Result<Arc<Self>> {
        let unless_established = self.cut.clone().drop_guard();
        let mut phase = self.phase.subscribe();
        let settled =
            tokio::time::timeout(timeout, phase.wait_for(|phase| *phase != Phase::AwaitingSettings));
        anyhow::ensure!(settled.await.is_ok() && !self.is_closed(), "the hub sent no settings");
        unless_established.disarm();
        Ok(self)
    }

    pub fn is_closed(&self) -> bool {
        *self.phase.borrow() == Phase::Closed
    }

    pub fn is_serving(&self) -> bool {
        *self.phase.borrow() == Phase::Serving
    }

    pub async fn needs_replacing(&self) {
        self.replace.cancelled().await;
    }

    /// Has the hub move new requests elsewhere, and close the tunnel once it is idle.
    pub fn retire(&self) {
        self.retiring.cancel();
    }

    async fn converse(&self, mut incoming: Streaming<HubMessage>, outgoing: Outgoing) -> Option<()> {
        let agent = &self.agent;
        let (mut applied, mut record, mut facts) =
            (agent.governor.applied(), agent.identity.watch(), agent.facts.clone());
        let send = async |kind| outgoing.send(Ok(AgentMessage { kind: Some(kind) })).await.ok();
        let (mut reported, mut has_settings, mut refused_older, mut retired) = (None, false, false, false);
        let mut conformance_deadline = None;
        loop {
            tokio::select! {
                message = incoming.message() => match message.ok()??.kind {
                    Some(hub_message::Kind::Settings(settings)) => {
                        self.membership()?;
                        refused_older = !agent.governor.offer(*settings, &self.joined_with).await;
                        has_settings = true;
                        // Each offer gets an answer, even one that changed nothing.
                        reported = None;
                        self.prove_key().await;
                    }
                    Some(hub_message::Kind::Replace(_)) => self.replace.cancel(),
                    Some(hub_message::Kind::KeysRecorded(_)) => {
                        let newest = self.membership()?.keys.first()?.fingerprint.clone();
                        if newest != self.key {
                            self.replace.cancel();
                        }
                    }
                    None => {}
                },
                () = self.retiring.cancelled(), if !retired => {
                    retired = true;
                    send(agent_message::Kind::Retire(Retire {})).await?;
                }
                () = tokio::time::sleep_until(conformance_deadline.unwrap_or_else(Instant::now)), if conformance_deadline.is_some() => {
                    conformance_deadline = None;
                    self.enter(Phase::ControlOnly);
                    self.replace.cancel();
                }
                Ok(()) = applied.changed() => {}
                Ok(()) = record.changed() => {}
                Ok(()) = facts.changed() => {}
            }
            // A tunnel of an earlier membership must not outlive it.
            let member = self.membership()?;
            if !has_settings {
                continue;
            }
            if member.hub_addresses.first() != self.preferred_address.as_ref()
                || !member.hub_addresses.contains(&self.address)
            {
                self.replace.cancel();
            }
            self.check_conformance(&mut conformance_deadline, applied.borrow_and_update().problem.is_none());
            let status = self.status(&member, refused_older);
            if reported.as_ref() != Some(&status) {
                send(agent_message::Kind::Status(Box::new(status.clone()))).await?;
                reported = Some(status);
            }
        }
    }

    fn membership(&self) -> Option<Membership> {
        self.agent
            .identity
            .current()
            .membership
            .clone()
            .filter(|member| member.joined_with == self.joined_with)
    }

    /// Notes that the hub admits this tunnel's key, so that a newer one may follow it.
    async fn prove_key(&self) {
        let unproven = |key: &Key| key.fingerprint == self.key && !key.proven;
        if self.membership().is_some_and(|member| member.keys.iter().any(unproven)) {
            let saved = self.agent.identity.update(|record| {
                let keys = record.membership.iter_mut().flat_map(|member| &mut member.keys);
                keys.filter(|key| unproven(key)).for_each(|key| key.proven = true);
            });
            if let Err(error) = saved.await {
                tracing::warn!("{error:#}");
            }
        }
    }

    fn enter(&self, next: Phase) {
        self.phase
            .send_if_modified(|phase| *phase != Phase::Closed && std::mem::replace(phase, next) != next);
    }

    /// A tunnel that has been serving goes on until its replacement is up.
    fn check_conformance(&self, deadline: &mut Option<Instant>, profile_is_current: bool) {
        if self.agent.governor.applied().borrow().profile.allows(&self.negotiated) {
            *deadline = None;
            return self.enter(Phase::Serving);
        }
        let phase = *self.phase.borrow();
        if phase == Phase::AwaitingSettings {
            self.enter(Phase::ControlOnly);
        }
        deadline.get_or_insert_with(|| Instant::now() + CONFORMANCE_GRACE);
        // While a conflict stands, a new tunnel would be no better than one that has just been dialled.
        if phase == Phase::Serving || profile_is_current {
            self.replace.cancel();
        }
    }

    fn status(&self, member: &Membership, refused_older_settings: bool) -> AgentStatus {
        let (applied, facts) =
            (self.agent.governor.applied().borrow().clone(), self.agent.facts.borrow().clone());
        // Once a key has worked, the hub can forget those before it.
        let used =
            member.keys.iter().position(|key| key.fingerprint == self.key).map_or(0, |index| index + 1);
        AgentStatus {
            settings_version: applied.settings.version,
            settings_problem: applied.problem.clone().unwrap_or_default(),
            refused_older_settings,
            effective_profile: Some(TlsProfile { data: applied.profile.to_data() }),
            profile_source: applied.profile_source.clone(),
            control_only: !self.is_serving(),
            namespace: self.agent.namespace.clone(),
            kubernetes_version: facts.kubernetes_version,
            refused_services: self.agent.proxy.upstreams.services.refused(&applied.settings.exposed_services),
            keys: member.keys[..used].iter().map(|key| key.fingerprint.clone()).collect(),
            signing_keys: facts.signing_keys,
        }
    }
}

type Outgoing = mpsc::Sender<tonic::Result<AgentMessage>>;

struct Control(Arc<Tunnel>);

#[tonic::async_trait]
impl agent_server::Agent for Control {
    type SessionStream = BoxStream<'static, tonic::Result<AgentMessage>>;

    async fn session(
        &self,
        request: Request<Streaming<HubMessage>>,
    ) -> tonic::Result<Response<Self::SessionStream>> {
        let (outgoing, messages) = mpsc::channel(1);
        let tunnel = self.0.clone();
        tokio::spawn(async move {
            tunnel.converse(request.into_inner(), outgoing).await;
            // The hub ends a session when it closes the tunnel, and may still be reading the last answers.
            tunnel.replace.cancel();
            if tunnel.membership().is_none() {
                tunnel.cut.cancel();
            }
        });
        Ok(Response::new(Box::pin(ReceiverStream::new(messages))))
    }

    async fn metrics(&self, _: Request<MetricsRequest>) -> tonic::Result<Response<MetricsReply>> {
        Ok(Response::new(MetricsReply { text: metrics::encode(&self.0.agent.registry) }))
    }

    async fn try_profile(
        &self,
        request: Request<TryProfileRequest>,
    ) -> tonic::Result<Response<TryProfileReply>> {
        Ok(Response::new(self.0.agent.governor.try_profile(request.into_inner()).await))
    }
}
