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

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    use super::*;

    #[tokio::test]
    async fn readiness_names_its_blockers_and_health_ignores_them() {
        let (readiness, shutdown) = (Readiness::default(), Shutdown::default());
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        tokio::spawn(serve_plain(listener, router(readiness.clone(), shutdown.clone())));
        let get = async |path: &str| {
            let (mut socket, mut answer) =
                (tokio::net::TcpStream::connect(address).await.unwrap(), String::new());
            socket.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes()).await.unwrap();
            socket.read_to_string(&mut answer).await.unwrap();
            format!("{} {}", &answer[9..12], answer.lines().last().unwrap())
        };

        let (spokes, certificates) = (readiness.blocker("spokes"), readiness.blocker("certificates"));
        assert_eq!(get("/readyz").await, "503 waiting for: certificates, spokes");
        assert_eq!(get("/healthz").await, "200 ok");
        drop(certificates);
        assert_eq!(get("/readyz").await, "503 waiting for: spokes");
        drop(spokes);
        assert_eq!(get("/readyz").await, "200 ok");
        shutdown.request();
        assert_eq!(get("/readyz").await, "503 draining");
        assert_eq!(get("/healthz").await, "200 ok");
    }
}
