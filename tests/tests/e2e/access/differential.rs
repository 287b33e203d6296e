//! The same requests, made directly and through the hub, get the same answers.

use std::collections::{BTreeMap, BTreeSet};

use http::{Method, Request};
use http_body_util::Full;
use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};
use serde_json::json;
use spokewire_tests::*;

use super::{on_each_replica, with_headers};

const PROTOBUF: &str = "application/vnd.kubernetes.protobuf";

const PATHS: &[&str] = &[
    "NS/configmaps",
    "NS/configmaps",
    "NS/configmaps",
    "NS/configmaps/",
    "NS/configmaps/item-1",
    "NS/configmaps/item-2",
    "NS/configmaps/item%2D1",
    "NS/configmaps/a%2Fb",
    "NS/configmaps/a%252Fb",
    "NS/configmaps/caf%C3%A9%20+;x",
    "NS/configmaps/absent",
    "NS/configmaps/item-1/../item-2",
    "NS/configmaps/%2e%2e/secrets",
    "NS//configmaps",
    "NS/secrets",
    "/version",
    "/api/v1",
    "/apis/apps/v1",
    "/apis/absent/v1",
    "/openapi/v3/apis/coordination.k8s.io/v1",
    "/livez/ping",
    "//version",
];

const QUERIES: &[&str] = &[
    "pretty=true",
    "pretty=false",
    "labelSelector=parity%3Deven",
    "labelSelector=parity+in+(odd,%20none)",
    "labelSelector=%3D%3D%3D",
    "fieldSelector=metadata.name%3Ditem-3",
    "fieldSelector=nonsense",
    "limit=3",
    "limit=many",
    "continue=%2B%2F%3D",
    "flag",
    "=",
    "a=%zz",
    "a=b;c=d",
    "a[0]=|",
];

const HEADERS: &[(&str, &str)] = &[
    ("accept", "application/json"),
    ("accept", PROTOBUF),
    ("accept", "application/yaml"),
    ("accept", "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1, */*"),
    ("accept", "text/html"),
    ("accept-encoding", "gzip"),
    ("accept-encoding", "gzip"),
    ("range", "bytes=10-99"),
    ("if-none-match", "*"),
    ("user-agent", "differential/1 (test)"),
];

/// Each of these fails, or changes nothing.
const WRITES: &[(Method, &str, &str)] = &[
    (Method::POST, "application/json", r#"{"metadata": {"name": "item-1"}}"#),
    (Method::POST, "application/json", r#"{"metadata": {"name": "Not Valid"}, "unknown": 1}"#),
    (Method::POST, "application/json", "{"),
    (Method::POST, PROTOBUF, "k8s\0\x0a\x7f"),
    (Method::PUT, "text/plain", "words"),
    (Method::PATCH, "application/merge-patch+json", r#"{"unknown": 1}"#),
    (Method::PATCH, "application/json-patch+json", r#"[{"op": "remove", "path": "/absent"}]"#),
    (Method::DELETE, "application/json", r#"{"preconditions": {"uid": "another"}}"#),
    (Method::OPTIONS, "text/plain", ""),
];

/// Its own hop's, or different each time.
const INCOMPARABLE: &[&str] = &["date", "connection", "transfer-encoding"];

/// Pins a list to one moment, which other tests' writes would otherwise move.
fn random_request(random: &mut StdRng, namespace: &str, version: &str) -> Request<&'static str> {
    let path = PATHS.choose(random).unwrap().replace("NS", &format!("/api/v1/namespaces/{namespace}"));
    let mut query: Vec<_> =
        (0..random.random_range(0..4)).map(|_| *QUERIES.choose(random).unwrap()).collect();
    let pinned = format!("resourceVersion={version}&resourceVersionMatch=Exact");
    if path.trim_end_matches('/').ends_with("/configmaps") {
        query.push(&pinned);
    }
    let headers: Vec<_> = (0..random.random_range(0..4)).map(|_| *HEADERS.choose(random).unwrap()).collect();
    let request = with_headers(Request::get(format!("{path}?{}", query.join("&"))), &headers);
    let request = request.header("audit-id", format!("request-{}", random.random::<u32>()));
    let (method, content_type, body) = WRITES.choose(random).unwrap();
    match random.random_range(0..10) {
        0 => request.method(Method::HEAD).body(""),
        1..4 => request.method(method).header("content-type", *content_type).body(*body),
        _ => request.body(""),
    }
    .must()
}

fn end_to_end_headers(reply: &Reply) -> BTreeMap<String, Vec<String>> {
    let names = reply.headers.keys().filter(|name| !INCOMPARABLE.contains(&name.as_str()));
    let values =
        |name| reply.headers.get_all(name).iter().map(|it| it.to_str().unwrap().to_owned()).collect();
    names.map(|name| (name.to_string(), values(name))).collect()
}

#[tokio::test]
async fn four_hundred_varied_requests_get_the_same_status_headers_and_body() {
    let Fleet { hub, west, .. } = fleet().await;
    let (cluster, user) = (&west.cluster, hub.cluster.user("twin"));
    let namespace = cluster.namespace("differential").await;
    let items = (0..8).map(|n| {
        let labels = json!({"parity": if n % 2 == 0 { "even" } else { "odd" }});
        let metadata = json!({"name": format!("item-{n}"), "namespace": namespace, "labels": labels});
        let data = json!({"text": format!("é{n}\n").repeat(n * n * 400)});
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data})
    });
    cluster.apply(items.collect()).await;
    hub.allow(&user, &[&west.name]).await;
    let mapped = cluster.user_with(json!({"username": format!("cluster:hub:{}", user.name)}));
    let verbs = ["get", "list", "create", "update", "patch", "delete"];
    cluster
        .allow(&mapped.name, json!([{"apiGroups": [""], "resources": ["configmaps"], "verbs": verbs}]))
        .await;

    // The agent speaks HTTP/1.1 to the API server.
    let direct = Caller::new(cluster.port.address, &cluster.authority.pem()).token(&mapped.token).http1();
    let list = direct.get(&format!("/api/v1/namespaces/{namespace}/configmaps")).await.json();
    let version = list["metadata"]["resourceVersion"].as_str().unwrap();
    let (mut random, mut statuses, mut kinds) = (StdRng::seed_from_u64(1), BTreeSet::new(), BTreeSet::new());
    for caller in on_each_replica(hub, &hub.caller(&user)).iter().flat_map(Caller::both_versions) {
        let (mut through_hub, mut direct) = (caller.connect().await.must(), direct.connect().await.must());
        for _ in 0..100 {
            let mut request = random_request(&mut random, &namespace, version).map(Full::from);
            let expected = Reply::read(direct.open(request.clone()).await.must()).await.must();
            *request.uri_mut() = west.path(&request.uri().to_string()).parse().must();
            let reply = Reply::read(through_hub.open(request.clone()).await.must()).await.must();

            let mut headers = end_to_end_headers(&expected);
            headers.insert("content-security-policy".into(), vec!["sandbox".into()]);
            headers.insert("x-content-type-options".into(), vec!["nosniff".into()]);
            headers.entry("location".into()).and_modify(|to| to[0] = west.path(&to[0]));
            assert_eq!(
                (reply.status, end_to_end_headers(&reply)),
                (expected.status, headers.clone()),
                "{request:?}"
            );
            assert!(
                reply.body == expected.body,
                "{request:?}\n{:.900}\n{:.900}",
                reply.text(),
                expected.text()
            );

            statuses.insert(reply.status);
            kinds.extend(
                ["content-type", "content-encoding"]
                    .map(|name| headers.remove(name))
                    .into_iter()
                    .flatten()
                    .flatten(),
            );
            kinds.extend((reply.body.len() > 200_000).then(|| "large".to_owned()));
        }
    }
    assert!([200, 400, 403, 404, 406, 409].iter().all(|status| statuses.contains(status)), "{statuses:?}");
    assert!(
        ["gzip", PROTOBUF, "application/yaml", "large"].iter().all(|it| kinds.contains(*it)),
        "{kinds:?}"
    );
}
