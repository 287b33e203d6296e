//! One log line for each refusal, write and upgrade.

use std::{net::SocketAddr, sync::Arc};

use http::{Method, StatusCode, Uri};
use spokewire_api::fleet::Audit;
use spokewire_runtime::{logging::AUDIT, review::User};
use tokio::time::Instant;

/// nginx's code for a caller that left before the answer.
const CALLER_LEFT: u16 = 499;
const MAX_PATH: usize = 2048;

/// Written when it is dropped, so that a write whose caller left still gets its line.
pub struct Line {
    wanted: bool,
    started: Instant,
    remote: SocketAddr,
    method: Method,
    uri: Uri,
    pub spoke: String,
    pub user: Option<Arc<User>>,
    status: u16,
    refusal: Option<&'static str>,
}

impl Line {
    pub fn begin(level: Audit, remote: SocketAddr, method: &Method, uri: &Uri, is_upgrade: bool) -> Self {
        Self {
            wanted: level == Audit::All || is_upgrade || !method.is_safe(),
            started: Instant::now(),
            remote,
            method: method.clone(),
            uri: uri.clone(),
            spoke: String::new(),
            user: None,
            status: CALLER_LEFT,
            refusal: None,
        }
    }

    pub fn answered(&mut self, status: StatusCode, refusal: Option<&'static str>) {
        self.wanted |=
            refusal.is_some() || matches!(status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN);
        (self.status, self.refusal) = (status.as_u16(), refusal);
    }
}

impl Drop for Line {
    fn drop(&mut self) {
        if !self.wanted {
            return;
        }
        // Neither a query nor a URL's user part is logged, since either can hold a credential.
        let path = match self.uri.authority().filter(|_| self.method == Method::CONNECT) {
            Some(authority) => authority.as_str().rsplit('@').next().unwrap_or_default(),
            None => self.uri.path(),
        };
        tracing::info!(
            target: AUDIT,
            user = self.user.as_ref().map(|user| user.name.as_str()),
            spoke = self.spoke,
            verb = %self.method,
            path = &path[..path.floor_char_boundary(MAX_PATH)],
            status = self.status,
            refusal = self.refusal,
            duration_ms = self.started.elapsed().as_secs_f64() * 1e3,
            remote = %self.remote,
            "request",
        );
    }
}
