//! Mutated URLs and redirects.

use http::{HeaderMap, HeaderValue, Method, Response, Uri, header};
use spokewire_proto::stream::is_dns_label;

use super::{redirect, target::Target};

const SERVICE: &str = "/edge/api/v1/namespaces/ns/services/http:web:80/proxy-service";

#[test]
fn a_url_is_split_and_never_rewritten() {
    let seeds =
        ["/edge/api/v1/pods?watch=true".into(), format!("{SERVICE}/a%2Fb?c=d"), SERVICE.replace(':', "%3A")];
    spokewire_fuzz::bytes(&seeds, |input| {
        let Ok(uri) = Uri::try_from(input) else { return };
        let Ok(target) = Target::parse(None, &Method::GET, &uri, &HeaderMap::new()) else { return };
        assert!(is_dns_label(&target.spoke) && target.prefix.split('/').nth(1) == Some(&target.spoke));
        let rest = uri.path_and_query().unwrap().as_str().strip_prefix(target.prefix).unwrap();
        assert!(target.path == rest || target.path == format!("/{rest}"));
        if let Some(service) = target.service {
            assert_eq!(service.to_string().parse(), Ok(service));
        }
    });
}

#[test]
fn a_redirect_stays_under_the_prefix_however_a_client_reads_it() {
    let seeds =
        ["/login?next=/x", "../up/%2e%2e/x#y", "https://hub:9092/edge/z", "//other.example/", SERVICE];
    spokewire_fuzz::bytes(&seeds, |input| {
        let Ok(location) = HeaderValue::from_bytes(input) else { return };
        for (by_host, path) in [(None, "/edge/a/b"), (None, SERVICE), (Some("edge".to_owned()), "/a/b")] {
            let uri = Uri::from_static(path);
            let target = Target::parse(by_host, &Method::GET, &uri, &HeaderMap::new()).unwrap();
            let mut response =
                Response::builder().status(302).header(header::LOCATION, &location).body(()).unwrap();
            if redirect::confine(&mut response, &target, "hub:9092").is_err() {
                continue;
            }
            let confined = response.headers()[header::LOCATION].to_str().unwrap();
            // As the most lenient browser reads it.
            let path = confined.trim().split(['?', '#']).next().unwrap().replace('\t', "").replace('\\', "/");
            let climbs = path.split('/').any(|segment| segment.to_lowercase().replace("%2e", ".") == "..");
            let is_under = path.starts_with(&format!("{}/", target.prefix)) && !path.starts_with("//");
            assert!(is_under && !climbs, "{confined}");
        }
    });
}
