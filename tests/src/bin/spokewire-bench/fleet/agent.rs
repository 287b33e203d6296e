//! Agents with a real key, handshake, tunnel and session each, but with no cluster behind them.

use std::{
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use anyhow::{Result, ensure};
use futures::{StreamExt, future, stream::BoxStream};
use spokewire_proto::{
    handshake::{self, TUNNEL_ALPN},
    http2::Limits,
    stream::Kind,
    v1::{
        Admission, AgentMessage, AgentStatus, Hello, HubMessage, MetricsReply, MetricsRequest,
        TryProfileReply, TryProfileRequest,
        admission::Verdict,
        agent_message,
        agent_server::{Agent, AgentServer},
        hub_message,
    },
};
use spokewire_runtime::{
    body, grpc,
    link::{self, Budget},
    net::{self, Tls},
    process::VERSION,
    tls::{Credentials, Profile, Roots, Version},
};
use tonic::{Request, Response, Status, Streaming};

pub struct Swarm {
    hub: SocketAddr,
    roots: Roots,
    budget: Budget,
    /// Tunnels that have been sent settings, over the whole run.
    pub connected: AtomicUsize,
    /// Acknowledgements of a profile that allows only TLS 1.3.
    pub modern: AtomicUsize,
}

impl Swarm {
    pub fn new(hub: SocketAddr, roots: Roots) -> Self {
        Self { hub, roots, budget: Budget::default(), connected: 0.into(), modern: 0.into() }
    }

    /// Redials with the real agent's longest pauses at most. It answers each request with its name.
    pub async fn run(self: Arc<Self>, name: String, key: Credentials) {
        let mut pause = Duration::from_millis(100);
        loop {
            tokio::time::sleep(pause.mul_f64(1.0 + rand::random::<f64>())).await;
            pause = (pause * 2).min(Duration::from_secs(5));
            let Ok(Ok(io)) = tokio::time::timeout(Duration::from_secs(15), self.dial(&name, &key)).await
            else {
                continue;
            };
            pause = Duration::from_millis(100);
            let server = AgentServer::new(Simulated { swarm: self.clone(), key: key.fingerprint() });
            let answer = |request: http::Request<_>| {
                let (server, name) = (server.clone(), name.clone());
                async move {
                    match Kind::of(request.uri()) {
                        Some(Kind::Control) => grpc::answer(server, request).await,
                        _ => http::Response::new(body::full(name)),
                    }
                }
            };
            let _ = link::serve(io, Limits::LINK, &self.budget, future::pending(), answer).await;
        }
    }

    async fn dial(&self, name: &str, key: &Credentials) -> Result<Tls> {
        let config = Profile::any_tls13().client_config(&self.roots, Some(key), &[TUNNEL_ALPN])?;
        let socket = tokio::net::TcpStream::connect(self.hub).await?;
        net::tune(&socket)?;
        let mut io = Tls::connect(socket, self.hub.ip().into(), config).await?;
        handshake::send(&mut io, &Hello { spoke: name.to_owned(), agent_version: VERSION.to_owned() })
            .await?;
        ensure!(handshake::receive::<Admission>(&mut io).await?.verdict() == Verdict::Admitted);
        Ok(io)
    }
}

struct Simulated {
    swarm: Arc<Swarm>,
    key: String,
}

#[tonic::async_trait]
impl Agent for Simulated {
    type SessionStream = BoxStream<'static, tonic::Result<AgentMessage>>;

    async fn session(
        &self,
        request: Request<Streaming<HubMessage>>,
    ) -> tonic::Result<Response<Self::SessionStream>> {
        let (swarm, key, mut first) = (self.swarm.clone(), self.key.clone(), true);
        let mut acknowledge = move |message: tonic::Result<HubMessage>| {
            let hub_message::Kind::Settings(settings) = message.ok()?.kind? else { return None };
            let profile = Profile::parse(&settings.central_profile.as_ref()?.data).ok()?.profile;
            swarm.connected.fetch_add(std::mem::take(&mut first).into(), Relaxed);
            swarm.modern.fetch_add((profile.min_version() == Version::Tls13).into(), Relaxed);
            let status = AgentStatus {
                settings_version: settings.version,
                effective_profile: settings.central_profile,
                profile_source: "central".to_owned(),
                keys: vec![key.clone()],
                ..AgentStatus::default()
            };
            Some(Ok(AgentMessage { kind: Some(agent_message::Kind::Status(Box::new(status))) }))
        };
        Ok(Response::new(
            request.into_inner().filter_map(move |message| future::ready(acknowledge(message))).boxed(),
        ))
    }

    async fn metrics(&self, _: Request<MetricsRequest>) -> tonic::Result<Response<MetricsReply>> {
        Err(Status::unimplemented("a simulated agent has no metrics"))
    }

    async fn try_profile(&self, _: Request<TryProfileRequest>) -> tonic::Result<Response<TryProfileReply>> {
        Err(Status::unimplemented("a simulated agent has no cluster"))
    }
}
