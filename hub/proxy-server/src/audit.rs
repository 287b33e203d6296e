//! One log line for each refusal, write and upgrade.

use std::net::SocketAddr;

use http::{HeaderValue, Method, StatusCode, Uri};
use parking_lot::Mutex;
use spokewire_api::fleet::Audit;
use spokewire_proto::stream::ServiceTarget;
use spokewire_runtime::logging::AUDIT;
use tokio::time::Instant;

use crate::identity::Principal;

/// nginx's code for a caller that left before the answer.
const CALLER_LEFT: u16 = 499;
/// Of each text that a stranger can choose.
const MAX_TEXT: usize = 2048;

/// Lines a second about callers who have not authenticated. The metrics count every refusal.
const STRANGER_LINES: u32 = 200;

/// Anyone can be refused as often as they like, and must not push real lines out of the log that way.
pub fn may_log_stranger() -> bool {
    static THIS_SECOND: Mutex<Option<(Instant, u32)>> = Mutex::new(None);
    let mut second = THIS_SECOND.lock();
    if let Some((_, lines)) = second.take_if(|(since, _)| since.elapsed().as_secs() >= 1)
        && lines > STRANGER_LINES
    {
        tracing::info!(target: AUDIT, lines = lines - STRANGER_LINES, "left out lines about unauthenticated callers");
    }
    let (_, lines) = second.get_or_insert_with(|| (Instant::now(), 0));
    *lines += 1;
    *lines <= STRANGER_LINES
}

/// Written when it is dropped, so that a write whose caller left still gets its line.
pub struct Line {
    wanted: bool,
    started: Instant,
    remote: SocketAddr,
    method: Method,
    uri: Uri,
    pub spoke: String,
    pub service: Option<ServiceTarget>,
    pub caller: Option<Principal>,
    pub impersonating: Option<HeaderValue>,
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
            service: None,
            caller: None,
            impersonating: None,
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
        if !self.wanted || self.caller.is_none() && !may_log_stranger() {
            return;
        }
        // Neither a query nor a URL's user part is logged, since either can hold a credential.
        let path = match self.uri.authority().filter(|_| self.method == Method::CONNECT) {
            Some(authority) => authority.as_str().rsplit('@').next().unwrap_or_default(),
            None => self.uri.path(),
        };
        let impersonating = self.impersonating.as_ref().map(|name| String::from_utf8_lossy(name.as_bytes()));
        // Both clusters can have a service account of one name.
        let realm = |caller: &Principal| if matches!(caller, Principal::Hub(_)) { "hub" } else { "spoke" };
        tracing::info!(
            target: AUDIT,
            user = self.caller.as_ref().map(|caller| caller.user().name.as_str()),
            realm = self.caller.as_ref().map(realm),
            impersonating = impersonating.as_deref().map(shortened),
            spoke = self.spoke,
            service = self.service.as_ref().map(tracing::field::display),
            verb = shortened(self.method.as_str()),
            path = shortened(path),
            status = self.status,
            refusal = self.refusal,
            duration_ms = self.started.elapsed().as_secs_f64() * 1e3,
            remote = %self.remote,
            "request",
        );
    }
}

fn shortened(text: &str) -> &str {
    &text[..text.floor_char_boundary(MAX_TEXT)]
}
