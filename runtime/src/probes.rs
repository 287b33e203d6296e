//! `/healthz` and `/readyz`.

use std::time::Duration;

use axum::{Router, routing::get};
use http::StatusCode;
use hyper::server::conn::http1;
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use tokio::net::TcpListener;

use crate::{readiness::Readiness, shutdown::Shutdown};

/// `/healthz` depends on nothing, since a restart mends neither the other side nor the API server.
pub fn router(readiness: Readiness, shutdown: Shutdown) -> Router {
    let ready = async move || match readiness.blockers() {
        _ if shutdown.is_requested() => (StatusCode::SERVICE_UNAVAILABLE, "draining\n".to_owned()),
        blockers if blockers.is_empty() => (StatusCode::OK, "ok\n".to_owned()),
        blockers => (StatusCode::SERVICE_UNAVAILABLE, format!("waiting for: {}\n", blockers.join(", "))),
    };
    Router::new().route("/healthz", get(async || "ok\n")).route("/readyz", get(ready))
}

/// Serves HTTP/1.1 with no TLS, for ever.
pub async fn serve_plain(listener: TcpListener, router: Router) {
    loop {
        let Ok((socket, _)) = listener.accept().await else {
            // Out of descriptors, most likely, and trying again at once would spin.
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        tokio::spawn(
            http1::Builder::new()
                .timer(TokioTimer::new())
                .header_read_timeout(Duration::from_secs(10))
                .max_buf_size(64 * 1024)
                .serve_connection(TokioIo::new(socket), TowerToHyperService::new(router.clone())),
        );
    }
}
