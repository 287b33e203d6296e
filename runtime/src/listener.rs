//! The accept loop of every TLS port, and HTTP on top of it.

use std::{
    fmt::Display,
    future::poll_fn,
    net::SocketAddr,
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use futures::{FutureExt, future::BoxFuture};
use http::{Request, Response};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use spokewire_proto::http2::Limits;
use tokio::{
    net::{TcpListener, TcpStream},
    sync::watch,
};

use crate::{
    body::{self, Body},
    link::{self, Budget},
    net::{self, Io, Tls},
    tls::{Handshakes, Offer, ServerConfig},
};

/// How long a connection may stay without authenticating.
const PROBATION: Duration = Duration::from_secs(15);
/// Enough for `kubectl --as` with 1,000 groups.
const MAX_HEADER_LINES: usize = 2048;

/// The ALPN names that [`serve_http`] speaks.
pub const HTTP_ALPN: &[&[u8]] = &[b"h2", b"http/1.1"];

/// One TLS port.
#[derive(Clone)]
pub struct Port {
    /// Its label in metrics.
    pub name: &'static str,
    /// Read once for each connection. While there is none, connections are closed.
    pub config: watch::Receiver<Option<Arc<ServerConfig>>>,
    pub handshakes: Handshakes,
    pub waiting: Arc<WaitingRoom>,
}

/// Counts a port's connections that have not yet authenticated.
pub struct WaitingRoom {
    present: AtomicUsize,
    limit: AtomicUsize,
}

impl WaitingRoom {
    pub fn new(limit: usize) -> Arc<Self> {
        Arc::new(Self { present: 0.into(), limit: limit.into() })
    }

    pub fn set_limit(&self, limit: usize) {
        self.limit.store(limit, Relaxed);
    }

    /// Past the limit, a few more are let in to be told why they are refused.
    fn enter(self: &Arc<Self>) -> Option<Arc<Probation>> {
        let (ahead, limit) = (self.present.fetch_add(1, Relaxed), self.limit.load(Relaxed));
        let probation = Probation { room: self.clone(), over_limit: ahead >= limit, passed: false.into() };
        (ahead < limit + 256).then(|| Arc::new(probation))
    }
}

/// A connection's place in the [`WaitingRoom`]. One that does not pass in time is closed.
pub struct Probation {
    room: Arc<WaitingRoom>,
    over_limit: bool,
    passed: AtomicBool,
}

impl Probation {
    /// The connection has authenticated.
    pub fn pass(&self) {
        if !self.passed.load(Relaxed) && !self.passed.swap(true, Relaxed) {
            self.room.present.fetch_sub(1, Relaxed);
        }
    }

    /// Too many were waiting already, so this one should be refused.
    pub fn is_over_limit(&self) -> bool {
        self.over_limit
    }

    async fn failed(&self) {
        tokio::time::sleep(if self.over_limit { PROBATION / 5 } else { PROBATION }).await;
        if self.passed.load(Relaxed) {
            std::future::pending().await
        }
    }
}

impl Drop for Probation {
    fn drop(&mut self) {
        self.pass();
    }
}

pub struct Connection {
    pub io: Tls,
    pub remote: SocketAddr,
    pub offer: Offer,
    pub probation: Arc<Probation>,
}

/// Runs `serve` in a task of its own for each connection. Dropping the future closes the port, and
/// leaves those tasks running.
pub async fn tls<F>(
    listener: TcpListener,
    port: Port,
    serve: impl Fn(Connection) -> F + Send + Sync + 'static,
) -> !
where
    F: Future<Output = ()> + Send + 'static,
{
    let serve = Arc::new(serve);
    tcp(listener, port.name, |socket, remote| {
        let serve = serve.clone();
        port.admit(std::future::ready(Ok(socket)), remote, move |connection| serve(connection));
    })
    .await
}

/// Hands each connection to `take`, which must not wait.
pub async fn tcp(listener: TcpListener, port: &str, take: impl Fn(TcpStream, SocketAddr)) -> ! {
    loop {
        let (socket, remote) = match listener.accept().await {
            Ok(accepted) => accepted,
            Err(error) => {
                // Usually the process is out of descriptors, and trying again at once would spin.
                tracing::warn!(port, %error, "could not accept a connection");
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            }
        };
        if net::tune(&socket).is_ok() {
            take(socket, SocketAddr::new(remote.ip().to_canonical(), remote.port()));
        }
    }
}

impl Port {
    /// Waits for `io`, shakes hands on it and then runs `serve`, in a task of its own.
    pub fn admit<F>(
        &self,
        io: impl Future<Output = std::io::Result<impl Io>> + Send + 'static,
        remote: SocketAddr,
        serve: impl FnOnce(Connection) -> F + Send + 'static,
    ) where
        F: Future<Output = ()> + Send + 'static,
    {
        let (Some(config), Some(probation)) = (self.config.borrow().clone(), self.waiting.enter()) else {
            return;
        };
        let (name, handshakes, watched) = (self.name, self.handshakes.clone(), probation.clone());
        let io = Box::pin(io);
        tokio::spawn(async move {
            let served = async move {
                let Ok(io) = io.await else { return };
                // Boxed so that a long-lived connection does not keep the handshake's memory.
                let accepted = Box::pin(Tls::accept(io, config)).await;
                // A probe that only opens the port has not failed a handshake.
                if !accepted.as_ref().is_err_and(|error| error.kind() == std::io::ErrorKind::UnexpectedEof) {
                    handshakes.record(name, accepted.as_ref().ok().and_then(|(io, _)| io.negotiated()));
                }
                match accepted {
                    Ok((io, offer)) => serve(Connection { io, remote, offer, probation }).await,
                    Err(error) => tracing::debug!(port = name, %remote, %error, "a TLS handshake failed"),
                }
            };
            tokio::select! {
                biased;
                () = served => {}
                () = watched.failed() => tracing::debug!(port = name, %remote, "a connection did not authenticate"),
            }
        });
    }
}

/// Serves HTTP/2 or HTTP/1.1, as ALPN chose. Once `closing` ends, it finishes what is open and returns.
pub fn serve_http<'a, F>(
    io: Tls,
    header_bytes: u32,
    budget: &'a Budget,
    closing: impl Future<Output = ()> + Send + 'a,
    handler: impl Fn(Request<Body>) -> F + Send + Sync + 'a,
) -> BoxFuture<'a, ()>
where
    F: Future<Output = Response<Body>> + Send + 'static,
{
    fn log(outcome: Result<(), impl Display>) {
        if let Err(error) = outcome {
            tracing::debug!(%error, "an HTTP connection failed");
        }
    }
    if io.alpn() == Some(b"h2") {
        return link::serve(io, Limits::public(header_bytes), budget, closing, handler).map(log).boxed();
    }
    let service =
        service_fn(move |request: Request<Incoming>| handler(request.map(body::boxed)).never_error());
    let mut connection = http1::Builder::new()
        .max_buf_size(header_bytes as usize)
        .max_headers(MAX_HEADER_LINES)
        .serve_connection(TokioIo::new(io), service)
        .with_upgrades();
    let mut closing = Box::pin(closing.fuse());
    Box::pin(poll_fn(move |cx| {
        if closing.poll_unpin(cx).is_ready() {
            Pin::new(&mut connection).graceful_shutdown();
        }
        connection.poll_unpin(cx).map(log)
    }))
}
