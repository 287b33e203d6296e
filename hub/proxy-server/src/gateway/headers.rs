//! Which headers cross the hub, in each direction.

use std::borrow::Cow;

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use http::{HeaderMap, HeaderName, HeaderValue, Request, header};
use spokewire_proto::{
    stream::{self, HEADER_PREFIX},
    v1::Caller,
};
use spokewire_runtime::forward;

use super::target::Target;
use crate::{identity::Principal, refusal::Refusal};

/// No API server takes more, and headers far over a link's limit would end the whole tunnel.
const MAX_IDENTITY_BYTES: usize = 1 << 20;

/// How a browser, which cannot set headers on a WebSocket, gives Kubernetes its token.
const TOKEN_SUBPROTOCOL: &str = "base64url.bearer.authorization.k8s.io.";

const FORWARDED_FOR: HeaderName = HeaderName::from_static("x-forwarded-for");
const FORWARDED_HOST: HeaderName = HeaderName::from_static("x-forwarded-host");
const FORWARDED_PREFIX: HeaderName = HeaderName::from_static("x-forwarded-prefix");
const FORWARDED_PROTO: HeaderName = HeaderName::from_static("x-forwarded-proto");

pub fn size<B>(request: &Request<B>) -> usize {
    let lines =
        request.headers().iter().map(|(name, value)| name.as_str().len() + value.len() + ": \r\n".len());
    lines.sum::<usize>() + request.uri().path_and_query().map_or(0, |path| path.as_str().len())
}

pub fn host<B>(request: &Request<B>) -> Option<HeaderValue> {
    match request.uri().authority() {
        Some(authority) => authority.as_str().parse().ok(),
        None => request.headers().get(header::HOST).cloned(),
    }
}

pub fn token(headers: &HeaderMap) -> Option<Cow<'_, str>> {
    forward::bearer_token(headers).map(Cow::Borrowed).or_else(|| {
        let encoded = forward::list(headers, header::SEC_WEBSOCKET_PROTOCOL)
            .find_map(|it| it.strip_prefix(TOKEN_SUBPROTOCOL))?;
        String::from_utf8(BASE64_URL_SAFE_NO_PAD.decode(encoded).ok()?).ok().map(Cow::Owned)
    })
}

/// Takes out whatever could be a hub credential, and says who the caller is.
pub fn for_spoke(
    headers: &mut HeaderMap,
    target: &Target,
    principal: &Principal,
    remote: &HeaderValue,
    host: Option<&HeaderValue>,
) -> Result<(), Refusal> {
    let credential = match principal {
        Principal::Hub(user) => (stream::CALLER, Some(Caller::header(&user.name, &user.groups))),
        Principal::Spoke(_) => {
            (header::AUTHORIZATION, token(headers).and_then(|it| format!("Bearer {it}").parse().ok()))
        }
    };
    if credential.1.as_ref().is_some_and(|value| value.len() > MAX_IDENTITY_BYTES) {
        return Err(Refusal::IdentityTooLarge);
    }
    let subprotocols = forward::list(headers, header::SEC_WEBSOCKET_PROTOCOL)
        .filter(|it| !it.starts_with(TOKEN_SUBPROTOCOL));
    let subprotocols = subprotocols.collect::<Vec<_>>().join(", ");
    forward::strip_hop_headers(headers, |name| match name.as_str() {
        "authorization" | "host" | "forwarded" | "x-real-ip" | "sec-websocket-protocol" => true,
        // Browsers send a host's cookies to all its ports, so these may belong to anything on the hub's.
        "cookie" => !target.by_host,
        "spokewire-upstream-authorization" => target.service.is_none(),
        name => name.starts_with(HEADER_PREFIX) || name.starts_with("x-forwarded-"),
    });
    if let (name, Some(mut value)) = credential {
        value.set_sensitive(name == header::AUTHORIZATION);
        headers.insert(name, value);
    }
    headers.insert(FORWARDED_FOR, remote.clone());
    let mut set = |name, text: &str| {
        headers.extend(text.parse().ok().filter(|_| !text.is_empty()).map(|value| (name, value)))
    };
    if !subprotocols.is_empty() {
        set(header::SEC_WEBSOCKET_PROTOCOL, &subprotocols);
    }
    if let Some(service) = &target.service {
        set(stream::SERVICE, &service.to_string());
        set(FORWARDED_PROTO, "https");
        set(FORWARDED_PREFIX, target.prefix);
        headers.extend(host.map(|host| (FORWARDED_HOST, host.clone())));
        join_cookies(headers);
    }
    Ok(())
}

/// Over HTTP/2 browsers send a line for each cookie, but an HTTP/1.1 server reads only one.
fn join_cookies(headers: &mut HeaderMap) {
    let lines: Vec<_> = headers.get_all(header::COOKIE).iter().map(HeaderValue::as_bytes).collect();
    if lines.len() > 1
        && let Ok(joined) = HeaderValue::from_bytes(&lines.join(b"; ".as_slice()))
    {
        headers.insert(header::COOKIE, joined);
    }
}

/// Keeps a spoke's answer from affecting what a browser does with any other spoke.
pub fn for_caller(headers: &mut HeaderMap, target: &Target) {
    forward::strip_hop_headers(headers, |name| match name.as_str() {
        "alt-svc" | "strict-transport-security" | "clear-site-data" => true,
        "set-cookie" | "refresh" | "service-worker-allowed" | "nel" | "report-to" => !target.by_host,
        name => name.starts_with(HEADER_PREFIX),
    });
    if !target.by_host {
        headers.append(header::CONTENT_SECURITY_POLICY, HeaderValue::from_static("sandbox"));
        headers.insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    } else if let header::Entry::Occupied(cookies) = headers.entry(header::SET_COOKIE) {
        let confined: Vec<_> =
            cookies.remove_entry_mult().1.filter_map(|cookie| without_domain(&cookie)).collect();
        confined.into_iter().for_each(|cookie| _ = headers.append(header::SET_COOKIE, cookie));
    }
}

/// With a `Domain`, one spoke's cookie would be sent to the others.
fn without_domain(cookie: &HeaderValue) -> Option<HeaderValue> {
    let is_domain = |part: &[u8]| {
        part.split(|&byte| byte == b'=')
            .next()
            .is_some_and(|name| name.trim_ascii().eq_ignore_ascii_case(b"domain"))
    };
    let parts = cookie.as_bytes().split(|&byte| byte == b';').enumerate();
    let kept: Vec<_> =
        parts.filter(|(index, part)| *index == 0 || !is_domain(part)).map(|(_, part)| part).collect();
    HeaderValue::from_bytes(&kept.join(&b';')).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cookie_stays_with_the_host_that_set_it() {
        let cookie = HeaderValue::from_static("domain=1; Path=/; DOMAIN = fleet.example; Secure");
        assert_eq!(without_domain(&cookie).unwrap(), "domain=1; Path=/; Secure");
    }
}
