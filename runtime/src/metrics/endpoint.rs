//! The metrics port.

use std::{io::Write, sync::Arc};

use axum::{
    Router,
    response::{IntoResponse, Response},
    routing::get,
};
use flate2::{Compression, write::GzEncoder};
use http::{HeaderMap, HeaderValue, Method, StatusCode, header, request::Parts};
use prometheus_client::registry::Registry;
use tokio::{net::TcpListener, sync::watch};
use tower::ServiceExt;

use crate::{
    body, forward,
    link::Budget,
    listener::{self, Connection, HTTP_ALPN, Port, Probation, WaitingRoom},
    probes,
    review::{Access, Reviewer, Unavailable},
    tls::{ClientAuth, Credentials, Handshakes, Profile, ServerConfig},
};

const MAX_HEADER_BYTES: u32 = 64 * 1024;
/// Prometheus opens a connection for each spoke that it scrapes through the hub.
const MAX_UNAUTHENTICATED: usize = 4096;

pub enum Endpoint {
    /// For callers with a bearer token that may `get` the path.
    Tls { listener: TcpListener, reviewer: Reviewer, handshakes: Handshakes },
    /// For anyone.
    Plain(TcpListener),
}

impl Endpoint {
    /// Serves `/metrics` and `extra` for ever, through a drain too.
    pub async fn serve(
        self,
        registry: Arc<Registry>,
        tls: watch::Receiver<Option<(Profile, Credentials)>>,
        extra: Router,
    ) {
        let scrape =
            async move |headers: HeaderMap| response(&headers, move || super::encode(&registry)).await;
        let router = extra.route("/metrics", get(scrape));
        let (listener, reviewer, handshakes) = match self {
            Self::Plain(listener) => return probes::serve_plain(listener, router).await,
            Self::Tls { listener, reviewer, handshakes } => (listener, reviewer, handshakes),
        };
        let (sender, config) = watch::channel(None);
        let port =
            Port { name: "metrics", config, handshakes, waiting: WaitingRoom::new(MAX_UNAUTHENTICATED) };
        let guarded = Arc::new(Guarded { router, reviewer, budget: Budget::default(), tls: tls.clone() });
        let accept = listener::tls(listener, port, move |connection| guarded.clone().serve(connection));
        futures::future::join(follow(tls, &sender), accept).await;
    }
}

async fn follow(
    mut tls: watch::Receiver<Option<(Profile, Credentials)>>,
    config: &watch::Sender<Option<Arc<ServerConfig>>>,
) {
    loop {
        let latest = tls.borrow_and_update().clone();
        match latest
            .map(|(profile, own)| profile.server_config(&own, ClientAuth::None, HTTP_ALPN))
            .transpose()
        {
            Ok(latest) => drop(config.send_replace(latest)),
            Err(error) => tracing::error!(%error, "the metrics port keeps its last TLS configuration"),
        }
        if tls.changed().await.is_err() {
            return;
        }
    }
}

struct Guarded {
    router: Router,
    reviewer: Reviewer,
    budget: Budget,
    tls: watch::Receiver<Option<(Profile, Credentials)>>,
}

impl Guarded {
    async fn serve(self: Arc<Self>, Connection { io, probation, .. }: Connection) {
        // Prometheus keeps its connection for ever, and neither the manager nor an agent restarts for a profile.
        let (mut tls, negotiated) = (self.tls.clone(), io.negotiated());
        let outlawed = async move {
            let forbids = |(profile, _): &(Profile, _)| negotiated.is_none_or(|used| !profile.allows(&used));
            if tls.wait_for(|tls| tls.as_ref().is_some_and(forbids)).await.is_err() {
                std::future::pending().await
            }
        };
        listener::serve_http(io, MAX_HEADER_BYTES, &self.budget, outlawed, |request| {
            let (this, probation) = (self.clone(), probation.clone());
            async move {
                let (head, _) = request.into_parts();
                let response = match this.admit(&head, &probation).await {
                    Ok(()) => {
                        let request = http::Request::from_parts(head, axum::body::Body::empty());
                        this.router.clone().oneshot(request).await.into_response()
                    }
                    Err(refusal) => refusal.into_response(),
                };
                response.map(body::boxed)
            }
        })
        .await;
    }

    async fn admit(&self, request: &Parts, probation: &Probation) -> Result<(), Refusal> {
        if probation.is_over_limit() {
            return Err(Refusal::Crowded);
        }
        let token = forward::bearer_token(&request.headers).ok_or(Refusal::Unauthenticated)?;
        let user = self.reviewer.authenticate(token).await?.ok_or(Refusal::Unauthenticated)?;
        if !matches!(request.method, Method::GET | Method::HEAD) {
            return Err(Refusal::Method);
        }
        let path = request.uri.path();
        if !self.reviewer.authorize(&user, Access::Path { verb: "get", path }).await? {
            return Err(Refusal::Forbidden { user: user.name.clone(), path: path.to_owned() });
        }
        probation.pass();
        Ok(())
    }
}

#[derive(Debug, thiserror::Error)]
enum Refusal {
    #[error("a bearer token that this cluster accepts is required")]
    Unauthenticated,
    #[error("user {user:?} may not get the nonResourceURL {path:?}")]
    Forbidden { user: String, path: String },
    #[error("only GET is served")]
    Method,
    #[error("too many connections are waiting to authenticate")]
    Crowded,
    #[error(transparent)]
    Unavailable(#[from] Unavailable),
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let (status, hint) = match self {
            Self::Unauthenticated => (StatusCode::UNAUTHORIZED, [(header::WWW_AUTHENTICATE, "Bearer")]),
            Self::Forbidden { .. } => (StatusCode::FORBIDDEN, [(header::X_CONTENT_TYPE_OPTIONS, "nosniff")]),
            Self::Method => (StatusCode::METHOD_NOT_ALLOWED, [(header::ALLOW, "GET, HEAD")]),
            Self::Crowded | Self::Unavailable(_) => {
                (StatusCode::SERVICE_UNAVAILABLE, [(header::RETRY_AFTER, "1")])
            }
        };
        (status, hint, format!("{self}\n")).into_response()
    }
}

/// Answers a scrape with `text`, compressed if the request's headers allow. A large fleet's text runs to
/// megabytes, so it is made off the threads that carry traffic.
pub async fn response(headers: &HeaderMap, text: impl FnOnce() -> String + Send + 'static) -> Response {
    let gzip = accepts_gzip(headers);
    let encoded = tokio::task::spawn_blocking(move || {
        if !gzip {
            return Ok(text().into_bytes());
        }
        let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
        encoder.write_all(text().as_bytes())?;
        encoder.finish()
    });
    let Ok(Ok(bytes)) = encoded.await else {
        return (StatusCode::INTERNAL_SERVER_ERROR, "the metrics could not be encoded\n").into_response();
    };
    let headers = [(header::CONTENT_TYPE, super::CONTENT_TYPE), (header::X_CONTENT_TYPE_OPTIONS, "nosniff")];
    let mut response = (headers, bytes).into_response();
    if gzip {
        response.headers_mut().insert(header::CONTENT_ENCODING, HeaderValue::from_static("gzip"));
    }
    response
}

/// A coding with a weight is passed over, since plain text is always acceptable.
fn accepts_gzip(headers: &HeaderMap) -> bool {
    forward::list(headers, header::ACCEPT_ENCODING).any(|coding| coding.eq_ignore_ascii_case("gzip"))
}
