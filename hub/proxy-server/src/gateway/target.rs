//! What a request is for. This is decided once and travels beside the path, which no later hop looks at
//! for it. So no spelling of a path reaches anything but what was authorised.

use std::borrow::Cow;

use http::{HeaderMap, Method, Uri, uri::PathAndQuery};
use percent_encoding::percent_decode_str;
use spokewire_proto::stream::{self, InvalidService, ServiceTarget, is_dns_label};

use crate::refusal::Refusal;

#[derive(Debug, PartialEq)]
pub struct Target<'a> {
    pub spoke: Cow<'a, str>,
    /// None for the spoke's API server.
    pub service: Option<ServiceTarget>,
    /// The start of the caller's path, which chose the two above.
    pub prefix: &'a str,
    /// The rest, with the query.
    pub path: PathAndQuery,
    /// The spoke has an origin of its own, not one that it shares with the others.
    pub by_host: bool,
}

/// The `SPOKE` of `SPOKE.DOMAIN[:PORT]`.
pub fn spoke_of_host(host: &str, domain: Option<&str>) -> Option<String> {
    let domain = domain?;
    let (label, rest) = host.split(':').next()?.trim_end_matches('.').split_once('.')?;
    rest.eq_ignore_ascii_case(domain).then(|| label.to_ascii_lowercase())
}

impl<'a> Target<'a> {
    pub fn parse(
        spoke_of_host: Option<String>,
        method: &Method,
        uri: &'a Uri,
        headers: &HeaderMap,
    ) -> Result<Self, Refusal> {
        let whole = uri.path_and_query().map_or("", PathAndQuery::as_str);
        if method == Method::CONNECT || !whole.starts_with('/') {
            return Err(Refusal::BadRequest("the path must start with /"));
        }
        let by_host = spoke_of_host.is_some();
        let (spoke, after_spoke) = match spoke_of_host {
            Some(spoke) => (Cow::Owned(spoke), whole),
            None => {
                segment(whole).map_or((Cow::Borrowed(""), ""), |(spoke, rest)| (Cow::Borrowed(spoke), rest))
            }
        };
        if !is_dns_label(&spoke) {
            return Err(Refusal::BadRequest(
                "the URL must start with a spoke's name, as in https://HUB/SPOKE/version",
            ));
        }
        let (service, rest) = match (headers.get(stream::SERVICE), service_path(after_spoke)) {
            // For gRPC clients, which cannot put anything before a method's path.
            (Some(named), _) => {
                (Some(named.to_str().map_err(|_| InvalidService::Name)?.parse()?), after_spoke)
            }
            (None, Some((namespace, service, rest))) => {
                (Some(ServiceTarget::new(namespace, &percent_decode_str(service).decode_utf8_lossy())?), rest)
            }
            (None, None) => (None, after_spoke),
        };
        let path = if rest.starts_with('/') { rest.try_into() } else { format!("/{rest}").try_into() };
        let path = path.map_err(|_| Refusal::BadRequest("the path is malformed"))?;
        Ok(Self { spoke, service, prefix: &whole[..whole.len() - rest.len()], path, by_host })
    }
}

/// Splits `/SEGMENT` from what follows it.
fn segment(path: &str) -> Option<(&str, &str)> {
    let path = path.strip_prefix('/')?;
    Some(path.split_at(path.find(['/', '?']).unwrap_or(path.len())))
}

/// Splits `/api/v1/namespaces/NAMESPACE/services/SERVICE/proxy-service` from what follows it.
fn service_path(path: &str) -> Option<(&str, &str, &str)> {
    let (namespace, rest) = segment(path.strip_prefix("/api/v1/namespaces")?)?;
    let (service, rest) = segment(rest.strip_prefix("/services")?)?;
    segment(rest).filter(|(last, _)| *last == "proxy-service").map(|(_, rest)| (namespace, service, rest))
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    /// The spoke, the Service and the path.
    fn parse(path: &str) -> Option<(String, Option<String>, String)> {
        let uri = path.parse().ok()?;
        let target = Target::parse(None, &Method::GET, &uri, &HeaderMap::new()).ok()?;
        Some((target.spoke.into(), target.service.map(|it| it.to_string()), target.path.as_str().into()))
    }

    #[test]
    fn reads_each_way_to_name_a_service() {
        for (written, meant) in [
            ("web", "ns/https:web:"),
            ("web:8443", "ns/https:web:8443"),
            ("http:web:", "ns/http:web:"),
            ("http%3Aweb%3Ametrics", "ns/http:web:metrics"),
        ] {
            let parsed = parse(&format!("/a/api/v1/namespaces/ns/services/{written}/proxy-service?x=1"));
            assert_eq!(parsed, Some(("a".into(), Some(meant.into()), "/?x=1".into())));
        }
        for bad in ["ftp:web:21", "a:b:c:d", "web.evil.example", "", "web%2F..", "Web"] {
            assert_eq!(
                parse(&format!("/a/api/v1/namespaces/ns/services/{bad}/proxy-service/")),
                None,
                "{bad}"
            );
        }
    }

    #[test]
    fn the_api_servers_own_service_proxy_is_an_api_call() {
        let path = "/api/v1/namespaces/ns/services/web/proxy/proxy-service";
        assert_eq!(parse(&format!("/a{path}")), Some(("a".into(), None, path.into())));
    }

    #[test]
    fn a_path_must_start_with_a_spoke() {
        for bad in ["/", "//a/x", "/../a", "/%61/x", "/A/x", "*", "a"] {
            assert_eq!(parse(bad), None, "{bad}");
        }
    }

    #[test]
    fn a_host_names_a_spoke_only_right_under_the_domain() {
        let spoke = |host| spoke_of_host(host, Some("fleet.example"));
        assert_eq!(spoke("Edge-1.Fleet.Example.:9092").as_deref(), Some("edge-1"));
        assert_eq!(
            [spoke("fleet.example"), spoke("a.b.fleet.example"), spoke("a.xfleet.example")],
            [None, None, None]
        );
    }

    fn tail() -> impl Strategy<Value = String> {
        let pieces = [
            "/",
            "/..",
            "/.",
            "/%2e%2e",
            "%2f",
            "%00",
            ";",
            "?",
            "&a=b",
            "\\",
            "/other",
            "@",
            ":",
            "/proxy-service",
            "/api/v1/namespaces/x/services/y/proxy-service",
        ];
        prop::collection::vec(prop::sample::select(pieces.to_vec()), 0..8)
            .prop_map(|pieces| format!("/{}", pieces.concat()))
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::with_cases(2000) })]

        #[test]
        fn no_tail_changes_the_spoke_or_is_altered(tail in tail()) {
            let (spoke, service, path) = parse(&format!("/a/apis{tail}")).unwrap();
            prop_assert_eq!((spoke.as_str(), service, path), ("a", None, format!("/apis{tail}")));
        }

        #[test]
        fn the_agent_reads_the_service_that_was_authorised(tail in tail(), name in "(https?:)?[a-z]{1,3}:[a-z0-9]{1,3}") {
            let (spoke, service, path) = parse(&format!("/a/api/v1/namespaces/ns/services/{name}/proxy-service{tail}")).unwrap();
            let at_agent: ServiceTarget = service.unwrap().parse().unwrap();
            prop_assert_eq!((spoke.as_str(), at_agent, path), ("a", ServiceTarget::new("ns", &name).unwrap(), tail));
        }
    }
}
