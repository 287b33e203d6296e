//! `spokewire dashboard`: one read-only page on loopback.

mod fleet;
mod guard;

use std::sync::Arc;

use anyhow::{Context, Result};
use axum::{
    Json, Router,
    extract::{Path, State},
    middleware,
    response::{IntoResponse, Response},
    routing::get,
};
use http::{StatusCode, header::CONTENT_TYPE};
use spokewire_runtime::shutdown::Shutdown;

use self::{fleet::Fleet, guard::Secret};
use crate::{hub::Flags, output, serve::Server};

/// Each with its path and media type.
const ASSETS: [(&str, &str, &str); 7] = [
    ("/", "text/html; charset=utf-8", include_str!("dashboard/assets/index.html")),
    ("/style.css", "text/css", include_str!("dashboard/assets/style.css")),
    ("/icon.svg", "image/svg+xml", include_str!("dashboard/assets/icon.svg")),
    ("/main.js", "text/javascript", include_str!("dashboard/assets/main.js")),
    ("/list.js", "text/javascript", include_str!("dashboard/assets/list.js")),
    ("/detail.js", "text/javascript", include_str!("dashboard/assets/detail.js")),
    ("/draw.js", "text/javascript", include_str!("dashboard/assets/draw.js")),
];

#[derive(clap::Args)]
pub struct Args {
    /// The port on 127.0.0.1 [default: a free one]
    #[arg(long)]
    port: Option<u16>,
}

impl Args {
    pub async fn run(self, flags: &Flags) -> Result<()> {
        let shutdown = Shutdown::on_signals()?;
        let serve = async {
            let fleet = Fleet::load(flags.connect().await?).await?;
            let (secret, port) = (Secret::generate(), self.port.unwrap_or(0));
            let server = Server::start(port, router(fleet.clone(), &secret)).await;
            let server = server.with_context(|| format!("cannot listen on 127.0.0.1:{port}"))?;
            output::note(
                "Open this address, which works until you press Ctrl-C. Whoever has it sees what you see.",
            );
            // A fragment is sent to no server and appears in no Referer.
            output::line(format_args!("http://127.0.0.1:{}/#{}", server.port, secret.reveal()))?;
            fleet.follow().await;
            Ok(())
        };
        tokio::select! {
            ended = serve => ended,
            () = shutdown.requested() => Ok(()),
        }
    }
}

fn router(fleet: Arc<Fleet>, secret: &Secret) -> Router {
    let data = Router::new()
        .route(
            "/api/fleet",
            get(async |State(fleet): State<Arc<Fleet>>| fleet.view(|view| Json(view).into_response())),
        )
        .route("/api/spokes/{name}", get(spoke))
        .route_layer(middleware::from_fn_with_state(secret.clone(), guard::require_secret))
        .with_state(fleet);
    let with_asset = |router: Router, (path, kind, content)| {
        router.route(path, get(async move || ([(CONTENT_TYPE, kind)], content)))
    };
    ASSETS.into_iter().fold(data, with_asset).layer(middleware::from_fn(guard::same_origin_only))
}

async fn spoke(State(fleet): State<Arc<Fleet>>, Path(name): Path<String>) -> Response {
    fleet
        .detail(&name)
        .map_or_else(|| StatusCode::NOT_FOUND.into_response(), |detail| Json(detail).into_response())
}
