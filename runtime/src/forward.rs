//! The rules for passing HTTP from one hop to the next.

mod splice;
mod watch;

use http::{HeaderMap, HeaderName, HeaderValue, Method, Request, header};
use http_body::Body as _;
pub use splice::splice;
pub use watch::{end_between_events, is_watch};

use crate::body::{self, Body};

/// The protocol that a request or a 101 response upgrades to.
pub fn upgrade(headers: &HeaderMap) -> Option<HeaderValue> {
    let protocol = headers.get(header::UPGRADE)?;
    list(headers, header::CONNECTION)
        .any(|name| name.eq_ignore_ascii_case("upgrade"))
        .then(|| protocol.clone())
}

pub fn set_upgrade(headers: &mut HeaderMap, protocol: HeaderValue) {
    headers.insert(header::CONNECTION, HeaderValue::from_static("Upgrade"));
    headers.insert(header::UPGRADE, protocol);
}

pub fn bearer_token(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim()).filter(|token| !token.is_empty())
}

/// The items of a comma-separated header, over all its lines.
pub fn list(headers: &HeaderMap, name: HeaderName) -> impl Iterator<Item = &str> {
    let lines = headers.get_all(name).into_iter().filter_map(|line| line.to_str().ok());
    lines.flat_map(|line| line.split(',')).map(str::trim).filter(|item| !item.is_empty())
}

/// Removes the headers that concern only the hop they came over, and those that `also` picks.
///
/// Call it before adding headers of your own, since `Connection` can name any header.
pub fn strip_hop_headers(headers: &mut HeaderMap, also: impl Fn(&HeaderName) -> bool) {
    let is_hop = |name: &HeaderName| {
        matches!(
            name.as_str(),
            "connection"
                | "keep-alive"
                | "proxy-authenticate"
                | "proxy-authorization"
                | "proxy-connection"
                | "te"
                | "transfer-encoding"
                | "upgrade"
        )
    };
    let mut unwanted: Vec<_> = headers.keys().filter(|name| is_hop(name) || also(name)).cloned().collect();
    if unwanted.is_empty() {
        return;
    }
    let named = list(headers, header::CONNECTION).filter(|name| !name.eq_ignore_ascii_case("keep-alive"));
    unwanted.extend(named.filter_map(|name| name.parse().ok()));
    // gRPC servers insist on this one.
    let wants_trailers = list(headers, header::TE).any(|coding| coding.eq_ignore_ascii_case("trailers"));
    for name in unwanted {
        headers.remove(name);
    }
    if wants_trailers {
        headers.insert(header::TE, HeaderValue::from_static("trailers"));
    }
}

/// A copy of a request that is safe to send twice.
///
/// `kubectl exec` is a GET too, but it comes as an upgrade, which has a body here.
pub fn repeatable(request: &Request<Body>) -> Option<Request<Body>> {
    let safe = matches!(*request.method(), Method::GET | Method::HEAD | Method::OPTIONS);
    (safe && request.body().is_end_stream() && !request.headers().contains_key(header::UPGRADE)).then(|| {
        let mut copy = Request::new(body::empty());
        *copy.method_mut() = request.method().clone();
        *copy.uri_mut() = request.uri().clone();
        *copy.headers_mut() = request.headers().clone();
        copy
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn headers(lines: &[(&'static str, &'static str)]) -> HeaderMap {
        lines.iter().map(|&(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect()
    }

    #[test]
    fn strips_hop_headers_and_those_that_connection_names() {
        let mut map = headers(&[
            ("connection", "Keep-Alive, X-Private"),
            ("x-private", "1"),
            ("keep-alive", "timeout=5"),
            ("te", "gzip, Trailers"),
            ("cookie", "a=b"),
            ("accept", "*/*"),
        ]);
        strip_hop_headers(&mut map, |name| name == header::COOKIE);
        assert_eq!(map, headers(&[("te", "trailers"), ("accept", "*/*")]));
    }

    #[test]
    fn an_upgrade_needs_both_headers() {
        assert_eq!(upgrade(&headers(&[("upgrade", "websocket")])), None);
        let both = headers(&[("upgrade", "SPDY/3.1"), ("connection", "keep-alive, Upgrade")]);
        assert_eq!(upgrade(&both).unwrap(), "SPDY/3.1");
    }

    #[test]
    fn only_a_bodiless_read_is_repeatable() {
        let request = |method, body| Request::builder().method(method).body(body).unwrap();
        assert!(repeatable(&request(Method::GET, body::empty())).is_some());
        assert!(repeatable(&request(Method::GET, body::full("x"))).is_none());
        assert!(repeatable(&request(Method::DELETE, body::empty())).is_none());
        let mut exec = request(Method::GET, body::empty());
        set_upgrade(exec.headers_mut(), HeaderValue::from_static("websocket"));
        assert!(repeatable(&exec).is_none());
    }
}
