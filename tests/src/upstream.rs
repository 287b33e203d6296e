//! A server behind the agent: a Service, or a stand-in API server that injects a fault or notes headers.

use std::{net::SocketAddr, sync::Arc};

use axum::Router;
use http::{Request, request::Parts};
use hyper::{body::Incoming, service::service_fn};
use hyper_util::{
    rt::{TokioExecutor, TokioIo},
    server::conn::auto::Builder,
};
use parking_lot::Mutex;
use rustls::{
    ServerConfig,
    crypto::aws_lc_rs::default_provider,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};
use spokewire_cli::rig::Authority;
use tokio::{net::TcpListener, task::JoinSet};
use tokio_rustls::TlsAcceptor;
use tokio_util::{either::Either, task::AbortOnDropHandle};
use tower::ServiceExt;

use crate::{Must, SpokeBuilder, scratch_file, world::BACKGROUND};

/// Serves HTTP/1.1, its upgrades and HTTP/2 until it is dropped.
pub struct Upstream {
    pub address: SocketAddr,
    /// Verifies it, if it serves TLS.
    pub ca_pem: String,
    seen: Arc<Mutex<Seen>>,
    _task: AbortOnDropHandle<()>,
}

#[derive(Default)]
struct Seen {
    connections: usize,
    requests: Vec<Parts>,
}

impl Upstream {
    pub fn plain(router: Router) -> Self {
        Self::start(router, None, String::new())
    }

    /// Its certificate is valid for loopback and `hosts`.
    pub fn tls(router: Router, hosts: &[&str]) -> Self {
        Self::tls_of(rustls::DEFAULT_VERSIONS, router, hosts)
    }

    /// The same, with only these versions.
    pub fn tls_of(
        versions: &[&'static rustls::SupportedProtocolVersion],
        router: Router,
        hosts: &[&str],
    ) -> Self {
        let authority = Authority::new("upstream").must();
        let credential = authority.server(hosts).must();
        let chain = vec![CertificateDer::from_pem_slice(credential.certificate.as_bytes()).must()];
        let key = PrivateKeyDer::from_pem_slice(credential.key.as_bytes()).must();
        let config = ServerConfig::builder_with_provider(default_provider().into());
        let config = config.with_protocol_versions(versions).must();
        let mut config = config.with_no_client_auth().with_single_cert(chain, key).must();
        config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
        Self::start(router, Some(Arc::new(config).into()), authority.pem())
    }

    fn start(router: Router, tls: Option<TlsAcceptor>, ca_pem: String) -> Self {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").must();
        listener.set_nonblocking(true).must();
        let (address, seen) = (listener.local_addr().must(), Arc::default());
        let task = BACKGROUND.spawn(accept(listener, router, tls, Arc::clone(&seen)));
        Self { address, ca_pem, seen, _task: AbortOnDropHandle::new(task) }
    }

    /// What makes an agent take this for its API server.
    pub fn agent_args(&self) -> [String; 2] {
        let ca_file = scratch_file("ca.crt", &self.ca_pem);
        [format!("--api-server=https://{}", self.address), format!("--api-server-ca-file={ca_file}")]
    }

    pub fn connections(&self) -> usize {
        self.seen.lock().connections
    }

    /// The head of every request so far.
    pub fn requests(&self) -> Vec<Parts> {
        self.seen.lock().requests.clone()
    }
}

impl SpokeBuilder<'_> {
    /// Sends proxied calls to `upstream`, which must serve TLS. The agent's own calls stay on the real cluster.
    pub fn api_server(self, upstream: &Upstream) -> Self {
        upstream.agent_args().into_iter().fold(self, Self::arg)
    }
}

async fn accept(
    listener: std::net::TcpListener,
    router: Router,
    tls: Option<TlsAcceptor>,
    seen: Arc<Mutex<Seen>>,
) {
    let listener = TcpListener::from_std(listener).must();
    let mut connections = JoinSet::new();
    loop {
        let Ok((stream, _)) = listener.accept().await else { continue };
        seen.lock().connections += 1;
        let (router, tls, seen) = (router.clone(), tls.clone(), seen.clone());
        let service = service_fn(move |request: Request<Incoming>| {
            let (head, body) = request.into_parts();
            let mut noted = head.clone();
            noted.extensions.clear();
            seen.lock().requests.push(noted);
            router.clone().oneshot(Request::from_parts(head, body))
        });
        connections.spawn(async move {
            stream.set_nodelay(true)?;
            let stream = match tls {
                Some(tls) => Either::Left(tls.accept(stream).await?),
                None => Either::Right(stream),
            };
            let mut builder = Builder::new(TokioExecutor::new());
            builder.http1().max_headers(2048);
            builder.http2().max_header_list_size(1 << 20);
            builder.serve_connection_with_upgrades(TokioIo::new(stream), service).await
        });
    }
}
