//! The gateway: checks a caller, and passes the request to the spoke that it names.

#[cfg(test)]
mod fuzz;
mod headers;
mod redirect;
mod target;

use std::{net::SocketAddr, sync::Arc};

use http::{HeaderName, HeaderValue, Request, Response, StatusCode, Version, header};
use http_body::Body as _;
use spokewire_api::report::FLEET_PATH;
use spokewire_proto::{
    handshake::WEBSOCKET_PATH,
    stream::{self, Kind},
};
use spokewire_runtime::{
    body::Body,
    forward,
    listener::{self, Connection, Probation},
};

pub use self::headers::host;
use self::target::Target;
use crate::{
    Hub, audit,
    fleet::Fleet,
    identity::{Certificate, Credential, Principal, Right},
    refusal::Refusal,
    report, tunnel,
    upgrade::Upgrade,
};

const IMPERSONATE_USER: HeaderName = HeaderName::from_static("impersonate-user");

/// One caller's connection.
struct Visit {
    hub: Arc<Hub>,
    remote: SocketAddr,
    /// The caller's IP address.
    forwarded_for: HeaderValue,
    certificate: Option<Certificate>,
    probation: Arc<Probation>,
}

pub async fn serve(hub: Arc<Hub>, Connection { io, remote, offer, probation }: Connection) {
    hub.offers.note(offer);
    let forwarded_for = remote.ip().to_string().parse().expect("an IP address is ASCII");
    let certificate = Certificate::of(io.peer_certificates());
    let visit = Arc::new(Visit { hub: hub.clone(), remote, forwarded_for, certificate, probation });
    // A little more, so that the gateway can say why it refuses, where the HTTP library would not.
    let header_bytes = hub.fleet().settings.gateway.max_header_bytes * 2;
    let (closing, _open) = (hub.drain.callers.closing.child_token(), hub.drain.callers.open.token());
    listener::serve_http(io, header_bytes, &hub.budget, closing.cancelled(), |request| {
        visit.clone().answer(request)
    })
    .await;
}

impl Visit {
    async fn answer(self: Arc<Self>, request: Request<Body>) -> Response<Body> {
        let (fleet, version) = (self.hub.fleet(), request.version());
        // An upgrade's stream has no room for a body, and a server is free to ignore the offer.
        let protocol = forward::upgrade(request.headers()).filter(|_| request.body().is_end_stream());
        let level = fleet.settings.gateway.audit;
        let mut line =
            audit::Line::begin(level, self.remote, request.method(), request.uri(), protocol.is_some());
        line.impersonating = request.headers().get(IMPERSONATE_USER).cloned();
        let (mut response, refusal) = match self.pass_on(request, protocol, &fleet, &mut line).await {
            Ok(response) => (response, None),
            Err(refusal) => {
                self.hub.metrics.refused(refusal.category());
                (refusal.response(&line.spoke), Some(refusal.category()))
            }
        };
        line.answered(response.status(), refusal);
        // An idle connection cannot be closed without racing the caller's next request.
        let last = self.hub.drain.begun.is_cancelled() || self.probation.is_over_limit();
        if last && version != Version::HTTP_2 && response.status() != StatusCode::SWITCHING_PROTOCOLS {
            response.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
        }
        response
    }

    async fn pass_on(
        &self,
        mut request: Request<Body>,
        protocol: Option<HeaderValue>,
        fleet: &Fleet,
        line: &mut audit::Line,
    ) -> Result<Response<Body>, Refusal> {
        let (hub, settings) = (&self.hub, &fleet.settings.gateway);
        if self.probation.is_over_limit() {
            return Err(Refusal::Crowded);
        }
        if headers::size(&request) > settings.max_header_bytes as usize {
            return Err(Refusal::HeadersTooLarge(settings.max_header_bytes));
        }
        let (uri, host) = (request.uri().clone(), headers::host(&request));
        let host_text = host.as_ref().and_then(|host| host.to_str().ok()).unwrap_or_default();
        let target = match target::spoke_of_host(host_text, settings.domain.as_deref()) {
            None if uri.path().starts_with(FLEET_PATH) => {
                return Box::pin(self.report(request, host_text, fleet, line)).await;
            }
            None if uri.path() == WEBSOCKET_PATH => {
                return Ok(tunnel::answer_websocket(hub, request, self.remote));
            }
            by_host => Target::parse(by_host, request.method(), &uri, request.headers())?,
        };
        (line.spoke, line.service) = (target.spoke.to_string(), target.service.clone());
        let entry = hub.directory.get(&target.spoke);
        let credential = self.credential(request.headers(), host_text)?;
        let principal = hub.authenticator.identify(credential, fleet, entry.as_deref(), hub).await?;
        line.caller = Some(principal.clone());
        self.probation.pass();
        if let Principal::Hub(user) = &principal {
            let right = if target.service.is_some() {
                Right::UseServices(&target.spoke)
            } else {
                Right::UseApi(&target.spoke)
            };
            hub.authenticator.require(user, right).await?;
        }
        let entry = entry.ok_or(Refusal::NoSuchSpoke)?;

        headers::for_spoke(request.headers_mut(), &target, &principal, &self.forwarded_for, host.as_ref())?;
        let upgrade = protocol.and_then(|protocol| {
            let upgrade = Upgrade::prepare(&mut request)?;
            request.headers_mut().insert(stream::UPGRADE, protocol);
            Some(upgrade)
        });
        *request.uri_mut() = Kind::Http.uri(target.path.clone());
        *request.version_mut() = Version::HTTP_2;
        let is_watch = forward::is_watch(&request);
        let mut response = hub.deliver(entry, request).await?;

        let switched_to = response.headers().get(stream::UPGRADE).cloned();
        headers::for_caller(response.headers_mut(), &target);
        redirect::confine(&mut response, &target, host_text)?;
        *response.version_mut() = Version::HTTP_11;
        if let Some((upgrade, protocol)) = upgrade.zip(switched_to) {
            *response.status_mut() = StatusCode::SWITCHING_PROTOCOLS;
            forward::set_upgrade(response.headers_mut(), protocol);
            upgrade.complete(&mut response, &hub.drain.callers.open);
        }
        Ok(if is_watch { forward::end_between_events(response, &hub.drain.watch_cutoff) } else { response })
    }

    fn credential<'a>(&'a self, headers: &'a http::HeaderMap, host: &str) -> Result<Credential<'a>, Refusal> {
        // A browser shows its certificate on behalf of any page.
        let own_origin = |origin: &HeaderValue| {
            origin
                .as_bytes()
                .strip_prefix(b"https://")
                .is_some_and(|it| it.eq_ignore_ascii_case(host.as_bytes()))
        };
        if self.certificate.is_some() && !headers.get(header::ORIGIN).is_none_or(own_origin) {
            return Err(Refusal::ForeignOrigin);
        }
        Ok(Credential { certificate: self.certificate.as_ref(), token: headers::token(headers) })
    }

    async fn report(
        &self,
        request: Request<Body>,
        host: &str,
        fleet: &Fleet,
        line: &mut audit::Line,
    ) -> Result<Response<Body>, Refusal> {
        let credential = self.credential(request.headers(), host)?;
        let principal = self.hub.authenticator.identify(credential, fleet, None, &self.hub).await?;
        line.caller = Some(principal.clone());
        self.probation.pass();
        report::answer(&self.hub, principal.user(), request).await
    }
}
