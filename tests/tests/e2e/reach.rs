//! The main job: real clients reach the right spoke through the hub, and a refusal says why.

use std::{fs, time::Duration};

use k8s_openapi::api::core::v1::ConfigMap;
use serde_json::json;
use spokewire_tests::*;
use tokio::time::timeout;

#[tokio::test]
async fn kubectl_applies_gets_watches_and_deletes_on_the_right_spoke() {
    let Fleet { hub, east, west, admin } = fleet().await;
    for (spoke, other) in [(east, west), (west, east)] {
        let kubectl = |args: &str| hub.kubectl(admin, &spoke.name, args);
        let name = unique("note");
        let manifest = |text: &str| {
            json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": {"text": text}})
                .to_string()
        };
        let directly =
            async |spoke: &TestSpoke| spoke.cluster.api::<ConfigMap>("default").get_opt(&name).await.must();

        kubectl("apply -f -").stdin(manifest("first")).ok().await;
        assert_eq!(directly(spoke).await.unwrap().data.unwrap()["text"], "first");
        assert_eq!(directly(other).await, None);
        assert_eq!(kubectl(&format!("get configmap {name} -o json")).json().await["data"]["text"], "first");

        let columns = "--output-watch-events -o custom-columns=EVENT:.type,TEXT:.object.data.text";
        let mut watch = kubectl(&format!("get configmap {name} --watch {columns}")).spawn();
        assert_has(watch.line_with("ADDED").await, "first");
        kubectl("apply -f -").stdin(manifest("second")).ok().await;
        watch.line_with("second").await;
        kubectl(&format!("delete configmap {name}")).ok().await;
        watch.line_with("DELETED").await;
        assert_eq!(directly(spoke).await, None);
    }
}

#[tokio::test]
async fn helm_installs_on_the_right_spoke() {
    let Fleet { hub, east, west, admin } = fleet().await;
    let chart = scratch_folder();
    fs::write(chart.join("Chart.yaml"), "{apiVersion: v2, name: sample, version: 1.0.0}").must();
    fs::create_dir(chart.join("templates")).must();
    let template =
        "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: sample\ndata:\n  for: {{ .Values.for }}\n";
    fs::write(chart.join("templates/sample.yaml"), template).must();

    let namespace = unique("helm");
    for spoke in [east, west] {
        let args = format!("install sample . -n {namespace} --create-namespace --set for={}", spoke.name);
        hub.helm(admin, &spoke.name, &args).in_folder(&chart).ok().await;
    }
    for spoke in [east, west] {
        let installed = spoke.cluster.api::<ConfigMap>(&namespace).get("sample").await.must();
        assert_eq!(installed.data.unwrap()["for"], spoke.name);
    }
}

#[tokio::test]
async fn no_token_or_a_bad_one_is_401() {
    let Fleet { hub, east, .. } = fleet().await;
    let known_only_to_the_spoke = east.cluster.user("local").token;
    for caller in hub.anonymous().both_versions() {
        assert_has(caller.get("/east/version").await.refusal(401), "needs a bearer token");
        for token in ["wrong", &known_only_to_the_spoke] {
            let message = caller.token(token).get("/east/version").await.refusal(401);
            assert_has(&message, "does not accept the token");
            assert!(!message.contains(token), "{message}");
        }
    }
}

#[tokio::test]
async fn no_right_is_403_whether_or_not_the_spoke_exists() {
    let hub = fleet().await.hub;
    let user = hub.cluster.user("westerner");
    hub.allow(&user, &["west", "gone"]).await;
    for caller in hub.caller(&user).both_versions() {
        let (real, made_up) = (caller.get("/east/version").await, caller.get("/nort/version").await);
        assert_has(
            real.refusal(403),
            format!(r#"spoke "east": user "{}" cannot use resource "spokes/proxy""#, user.name),
        );
        assert_eq!(real.text(), made_up.text().replace("nort", "east"));
        assert!(real.headers.keys().eq(made_up.headers.keys()));

        assert_eq!(caller.get("/west/version").await.status, 200);
        assert_has(caller.get("/gone/version").await.refusal(404), "not registered");
    }
    assert_has(hub.kubectl_raw(&user, "/east/version").fails().await, "cannot use resource");
}

#[tokio::test]
async fn a_spoke_that_is_not_connected_is_a_prompt_503() {
    let hub = Hub::shared().await;
    let spoke = hub.spoke().install().await;
    let caller = hub.caller(&hub.admin_of(&[&spoke]).await);
    let refusal = async |cause: &str| {
        eventually(cause, async || {
            let reply = timeout(Duration::from_secs(5), caller.get(&spoke.path("/version"))).await;
            let message = reply.expect("a prompt answer").with_status(503)?.refusal(503);
            anyhow::ensure!(message.contains(cause) && message.contains(&spoke.name), message);
            Ok(())
        })
        .await;
    };
    refusal("its agent has not joined yet").await;

    spoke.agent.restart().await.must();
    hub.connected(&spoke.name).await;
    spoke.agent.kill();
    refusal("the hub has no tunnel from its agent").await;
}
