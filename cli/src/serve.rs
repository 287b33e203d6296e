//! Plain HTTP on loopback, for the dashboard and the demo's sample Service.

use std::{io, net::Ipv4Addr};

use axum::Router;
use hyper_util::{
    rt::{TokioExecutor, TokioIo},
    server::conn::auto::Builder,
    service::TowerToHyperService,
};
use tokio::{net::TcpListener, task::JoinSet};
use tokio_util::task::AbortOnDropHandle;

/// Serves until it is dropped.
pub struct Server {
    pub port: u16,
    _task: AbortOnDropHandle<()>,
}

impl Server {
    /// Port 0 takes a free one.
    pub async fn start(port: u16, router: Router) -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await?;
        let port = listener.local_addr()?.port();
        Ok(Self { port, _task: AbortOnDropHandle::new(tokio::spawn(accept(listener, router))) })
    }
}

async fn accept(listener: TcpListener, router: Router) {
    let mut connections = JoinSet::new();
    loop {
        tokio::select! {
            Ok((stream, _)) = listener.accept() => {
                let service = TowerToHyperService::new(router.clone());
                connections.spawn(async {
                    Builder::new(TokioExecutor::new()).serve_connection(TokioIo::new(stream), service).await
                });
            }
            Some(_) = connections.join_next() => {}
            // Out of descriptors, most likely.
            else => tokio::time::sleep(std::time::Duration::from_millis(100)).await,
        }
    }
}
