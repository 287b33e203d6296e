//! Keeps a redirect under the prefix that was authorised. client-go sends its token wherever one leads.

use http::{HeaderValue, Response, header};

use super::target::Target;
use crate::refusal::Refusal;

pub fn confine<B>(response: &mut Response<B>, target: &Target, host: &str) -> Result<(), Refusal> {
    let Some(location) = response.headers().get(header::LOCATION) else { return Ok(()) };
    let confined = location.to_str().ok().and_then(|location| resolve(location, target, host));
    match confined.and_then(|location| HeaderValue::try_from(location).ok()) {
        // This also replaces any second Location.
        Some(location) => _ = response.headers_mut().insert(header::LOCATION, location),
        None if response.status().is_redirection() => return Err(Refusal::ForeignRedirect),
        None => {}
    }
    Ok(())
}

/// The location as an absolute path on the gateway, or none if it leads elsewhere.
fn resolve(location: &str, target: &Target, host: &str) -> Option<String> {
    // A client drops the space from ".. " before it resolves the dots.
    let location = location.trim();
    let (path, suffix) = location.split_at(location.find(['?', '#']).unwrap_or(location.len()));
    // Browsers read a backslash as a slash, and skip tabs.
    if path.contains(['\\', '\t']) {
        return None;
    }
    let requested = target.path.path();
    let on_gateway =
        path.strip_prefix("https://").and_then(|rest| rest.strip_prefix(host)).filter(|_| !host.is_empty());
    let on_spoke = match on_gateway {
        Some(path) => under(target.prefix, path)?.to_owned(),
        None if path.starts_with("//") || path.split('/').next()?.contains(':') => return None,
        // A Service may have put X-Forwarded-Prefix there itself.
        None if path.starts_with('/') => {
            target.service.as_ref().and_then(|_| under(target.prefix, path)).unwrap_or(path).to_owned()
        }
        None if path.is_empty() => requested.to_owned(),
        None => format!("{}/{path}", requested.rsplit_once('/')?.0),
    };
    let confined = format!("{}{}{suffix}", target.prefix, without_dots(&on_spoke));
    (!confined.starts_with("//")).then_some(confined)
}

fn under<'a>(prefix: &str, path: &'a str) -> Option<&'a str> {
    path.strip_prefix(prefix).filter(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// Resolves `.` and `..` as a client would, but never above the root.
fn without_dots(path: &str) -> String {
    let mut kept = Vec::new();
    let mut ends_in_dots = false;
    for segment in path.split('/').skip(1) {
        let dots = segment.to_ascii_lowercase().replace("%2e", ".");
        ends_in_dots = dots == "." || dots == "..";
        match dots.as_str() {
            ".." => _ = kept.pop(),
            "." => {}
            _ => kept.push(segment),
        }
    }
    kept.extend(ends_in_dots.then_some(""));
    format!("/{}", kept.join("/"))
}

#[cfg(test)]
mod tests {
    use http::{HeaderMap, Method};

    use super::*;

    fn redirect(request: &str, location: &str) -> Option<String> {
        let uri = request.parse().unwrap();
        let by_host = request.starts_with("/api").then(|| "a".to_owned());
        resolve(location, &Target::parse(by_host, &Method::GET, &uri, &HeaderMap::new()).unwrap(), "hub:9092")
    }

    #[test]
    fn a_redirect_within_the_spoke_stays_under_its_prefix() {
        for (location, confined) in [
            ("/apis/?x=/../y", "/a/apis/?x=/../y"),
            ("logs/", "/a/x/logs/"),
            ("?page=2", "/a/x/y?page=2"),
            ("../../../b/secrets", "/a/b/secrets"),
            ("/%2E%2e/b", "/a/b"),
            ("/.. ", "/a/"),
            ("https://hub:9092/a/z", "/a/z"),
            ("https://hub:9092/a/../b/z", "/a/b/z"),
        ] {
            assert_eq!(redirect("/a/x/y", location).as_deref(), Some(confined), "{location}");
        }
    }

    #[test]
    fn a_redirect_elsewhere_is_refused() {
        for location in [
            "https://other.example/",
            "//other.example/",
            "/\\other.example",
            "http://hub:9092/a/",
            "https://hub:9092/b/",
            "https://hub:9092/ab",
            "https://hub:9092@other.example/a/",
            "javascript:alert(1)",
        ] {
            assert_eq!(redirect("/a/x/y", location), None, "{location}");
        }
        assert_eq!(redirect("/api", "/.//other.example"), None);
    }

    #[test]
    fn a_service_may_know_its_prefix() {
        let prefix = "/a/api/v1/namespaces/ns/services/web/proxy-service";
        for location in ["/login".to_owned(), format!("{prefix}/login")] {
            assert_eq!(redirect(&format!("{prefix}/"), &location), Some(format!("{prefix}/login")));
        }
    }
}
