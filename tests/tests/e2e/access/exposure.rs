//! A Service is reached only if the hub exposes it, the agent allows it and the caller has the right.

use anyhow::ensure;
use serde_json::json;
use spokewire_tests::*;

use super::{
    app::App,
    becomes, get_with, reconfigure,
    shop::{Shop, proxy_path, resolve, service},
};

#[tokio::test]
async fn a_refused_caller_causes_no_connection() {
    let shop = Shop::shared().await;
    let (hub, guarded) = (shop.hub, shop.path("http:guarded:", "/"));
    let api_only = hub.cluster.user("api-only");
    let rule = json!({"apiGroups": ["spokewire.io"], "resources": ["spokes/proxy"], "verbs": ["use"]});
    hub.cluster.allow(&api_only.name, json!([rule])).await;
    let api_only = hub.caller(&api_only);
    api_only.get(&shop.spoke.path("/version")).await.with_status(200).must();

    for (caller, code) in [(hub.anonymous(), 401), (hub.anonymous().token("made-up"), 401), (api_only, 403)] {
        caller.get(&guarded).await.refusal(code);
        let by_header = [("spokewire-service", "shop/http:guarded:")];
        get_with(&caller, &shop.spoke.path("/version"), &by_header).await.refusal(code);
        let upgrade = [("connection", "Upgrade"), ("upgrade", "websocket")];
        get_with(&caller.http1(), &guarded, &upgrade).await.refusal(code);
    }
    // The answer does not tell which Services exist.
    for service in ["http:hidden:", "http:absent:"] {
        assert_has(shop.caller().get(&shop.path(service, "/")).await.refusal(403), "does not expose");
    }
    assert_eq!(shop.untouched.connections(), 0);
}

#[tokio::test]
async fn the_right_to_services_is_no_right_to_the_api() {
    let shop = Shop::shared().await;
    let user = shop.hub.cluster.user("services-only");
    let rule = json!({"apiGroups": ["spokewire.io"], "resources": ["spokes/services"], "verbs": ["use"]});
    shop.hub.cluster.allow(&user.name, json!([rule])).await;
    let caller = shop.hub.caller(&user);
    caller.get(&shop.path("http:web:", "/")).await.with_status(200).must();
    assert_has(caller.get(&shop.spoke.path("/version")).await.refusal(403), "spokes/proxy");
}

#[tokio::test]
async fn an_entry_exposes_one_port_however_either_side_writes_it() {
    let (hub, cluster) = tokio::join!(Hub::shared(), Cluster::east());
    let (open, closed) = (Upstream::plain(App::new().router()), Upstream::plain(App::new().router()));
    let namespace = cluster.namespace("ports").await;
    cluster.apply(service(&namespace, "app", &[("web", 80), ("admin", 81), ("80", 82)])).await;
    let spoke = hub.spoke().values(json!({"allowedServices": [format!("{namespace}/app")]}));
    let ports = [(80, &open), (81, &closed), (82, &closed)];
    let spoke =
        ports.iter().fold(spoke, |it, (port, to)| it.arg(resolve(&namespace, "app", *port, to.address)));
    let spoke = spoke.start().await;
    let caller = hub.caller(&hub.admin_of(&[&spoke]).await);
    let get = async |service| caller.get(&spoke.path(&proxy_path(&namespace, service))).await;

    get("http:app:80").await.refusal(403);
    for port in [json!(80), json!("80"), json!("web")] {
        let entry = json!({"namespace": namespace, "service": "app", "port": port, "protocol": "http"});
        reconfigure(hub, &spoke.name, json!({"exposedServices": [entry]})).await;
        for service in ["http:app:80", "http:app:web"] {
            get(service).await.with_status(200).must();
        }
        for service in ["http:app:81", "http:app:admin", "http:app:82", "https:app:80", "app:web"] {
            assert_has(get(service).await.refusal(403), "does not expose");
        }
        assert_has(get("http:app:").await.refusal(400), "several ports");
    }
    reconfigure(hub, &spoke.name, json!({"exposedServices": null})).await;
    get("http:app:80").await.refusal(403);
    assert_eq!(closed.connections(), 0);
}

#[tokio::test]
async fn three_lists_expose_and_the_agents_ceiling_limits_them_all() {
    let (hub, cluster) = tokio::join!(Hub::start(), Cluster::east());
    let (open, closed) = (Upstream::plain(App::new().router()), Upstream::plain(App::new().router()));
    let (inside, outside) = (cluster.namespace("inside").await, cluster.namespace("outside").await);
    let entry = |namespace: &str, service: &str| json!({"namespace": namespace, "service": service});
    let own = ["own", "alias", "absent"].map(|name| entry(&inside, name));
    let mut spoke = hub
        .spoke()
        .spec(json!({"exposedServices": [own[0], own[1], own[2], entry(&outside, "own")]}))
        .values(json!({"allowedServices": [format!("{inside}/*")]}));
    for (namespace, name, server) in [
        (&inside, "own", &open),
        (&inside, "fleet", &open),
        (&inside, "listed", &open),
        (&inside, "alias", &closed),
        (&outside, "own", &closed),
    ] {
        let mut object = service(namespace, name, &[("web", 80)]);
        if name == "alias" {
            object["spec"]["type"] = "ExternalName".into();
            object["spec"]["externalName"] = "localhost".into();
        }
        cluster.apply(object).await;
        spoke = spoke.arg(resolve(namespace, name, 80, server.address));
    }
    let spoke = spoke.start().await;
    let caller = hub.caller(&hub.admin_of(&[&spoke]).await);
    let path = |namespace: &str, name: &str| spoke.path(&proxy_path(namespace, &format!("http:{name}:80")));

    caller.get(&path(&inside, "own")).await.with_status(200).must();
    assert_has(caller.get(&path(&inside, "alias")).await.refusal(403), "ExternalName");
    assert_has(caller.get(&path(&inside, "absent")).await.refusal(404), "does not exist");
    assert_has(caller.get(&path(&outside, "own")).await.refusal(403), "allowedServices");
    eventually("the status shows what the ceiling refuses", async || {
        let refused = hub.spokes().get(&spoke.name).await?.status.unwrap_or_default().refused_services;
        ensure!(refused == [format!("{outside}/own")], "{refused:?}");
        Ok(())
    })
    .await;

    caller.get(&path(&inside, "fleet")).await.refusal(403);
    hub.configure(json!({"spokeDefaults": {"exposedServices": [entry(&inside, "fleet")]}})).await;
    becomes(&caller, &path(&inside, "fleet"), 200).await;

    caller.get(&path(&inside, "listed")).await.refusal(403);
    let list = async |text: String| {
        let metadata = json!({"name": "cluster-proxy-exposed-services", "namespace": hub.namespace});
        let data = json!({"team.yaml": text});
        hub.cluster
            .apply(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}))
            .await;
    };
    for port in ["80", "\"80\""] {
        list(format!("- namespace: {inside}\n  service: listed\n  port: {port}\n  protocol: http\n")).await;
        becomes(&caller, &path(&inside, "listed"), 200).await;
        list("[]".to_owned()).await;
        becomes(&caller, &path(&inside, "listed"), 403).await;
    }
    caller.get(&path(&inside, "own")).await.with_status(200).must();
    assert_eq!(closed.connections(), 0);
}

#[tokio::test]
async fn an_agent_allows_no_service_by_default() {
    let (hub, server) = (Hub::shared().await, Upstream::plain(App::new().router()));
    let spoke = hub
        .spoke()
        .spec(json!({"exposedServices": [{"namespace": "default", "service": "kubernetes"}]}))
        .arg(resolve("default", "kubernetes", 443, server.address))
        .start()
        .await;
    let caller = hub.caller(&hub.admin_of(&[&spoke]).await);
    let reply = caller.get(&spoke.path(&proxy_path("default", "kubernetes"))).await;
    assert_has(reply.refusal(403), "allowedServices");
    assert_eq!(server.connections(), 0);
}
