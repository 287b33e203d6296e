//! `spokewire kubeconfig` and `status`.

use std::{fs, os::unix::fs::PermissionsExt};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};
use spokewire_cli::rig;
use spokewire_tests::*;

async fn viewer(fleet: &Fleet) -> User {
    let user = fleet.hub.admin_of(&[&fleet.east, &fleet.west]).await;
    let rule = json!({"apiGroups": ["spokewire.io"], "resources": ["spokes", "proxyconfigurations"], "verbs": ["list", "get"]});
    fleet.hub.cluster.allow(&user.name, json!([rule])).await;
    user
}

/// Who a kubeconfig's context is on its spoke, asked from another folder.
async fn who_am_i(kubeconfig: &str, context: &str) -> Value {
    let kubectl = Run::new("kubectl", &format!("--context {context} auth whoami -o json")).in_folder("/");
    kubectl.kubeconfig(scratch_file("kubeconfig", kubeconfig)).json().await["status"]["userInfo"]["username"]
        .take()
}

#[tokio::test]
async fn it_keeps_the_hub_user_with_exec_plugins_and_relative_paths() {
    let fleet = fleet().await;
    let (cluster, user, folder) = (&fleet.hub.cluster, viewer(fleet).await, scratch_folder());
    let version = "client.authentication.k8s.io/v1";
    let credential = json!({"apiVersion": version, "kind": "ExecCredential", "status": {"token": "%s%s"}});
    fs::write(folder.join("login"), format!("#!/bin/sh\nprintf '{credential}' \"$1\" \"$REST\"\n")).must();
    fs::set_permissions(folder.join("login"), fs::Permissions::from_mode(0o755)).must();
    fs::write(folder.join("token"), &user.token).must();
    cluster.authority.client(&user.name, "people").must().write(&folder.join("me")).must();

    let (start, rest) = user.token.split_at(8);
    let exec = json!({
        "apiVersion": version, "command": "./login", "interactiveMode": "Never",
        "args": [start], "env": [{"name": "REST", "value": rest}],
    });
    let certificate = json!({"client-certificate": "me.crt", "client-key": "me.key"});
    for entry in [json!({"exec": exec}), json!({"tokenFile": "token"}), certificate] {
        let text = rig::kubeconfig("hub", &cluster.url(), &cluster.authority.pem(), "default", &entry).must();
        fs::write(folder.join("config"), text).must();
        // kubectl passes over a missing file in KUBECONFIG.
        let printed =
            Run::spokewire("kubeconfig east west").kubeconfig("missing:config").in_folder(&folder).ok().await;
        assert!(!printed.contains(&user.token), "a short-lived credential was copied");
        assert_eq!(who_am_i(&printed, "west").await, format!("cluster:hub:{}", user.name), "{entry}");
    }
}

#[tokio::test]
async fn it_can_name_another_way_to_the_gateway() {
    let fleet = fleet().await;
    let (user, forward) = (viewer(fleet).await, Relay::to(&[fleet.hub.gateway.address]));
    let args = format!("kubeconfig east --prefix fleet- --server {} -o json", forward.address);
    let printed = Run::spokewire(&args).kubeconfig(fleet.hub.cluster.kubeconfig_of(&user)).ok().await;
    assert_eq!(who_am_i(&printed, "fleet-east").await, format!("cluster:hub:{}", user.name));
    assert!(forward.accepted() > 0);
    assert_has(fleet.hub.spokewire("kubeconfig east nort").fails().await, "no such spoke: nort");
}

#[tokio::test]
async fn an_argo_cd_secret_holds_all_that_reaches_its_spoke() {
    let hub = fleet().await.hub;
    let namespace = hub.cluster.namespace("argocd").await;
    hub.cluster.kubectl(&format!("create serviceaccount fleet -n {namespace}")).ok().await;
    let name = format!("system:serviceaccount:{namespace}:fleet");
    hub.allow(&User { name, token: String::new() }, &["east"]).await;
    let secrets =
        hub.spokewire(&format!("kubeconfig east -o argocd --service-account {namespace}/fleet")).ok().await;
    let secret =
        hub.cluster.kubectl(&format!("apply -n {namespace} -f - -o json")).stdin(secrets).json().await;

    let decoded =
        |value: &Value| String::from_utf8(BASE64_STANDARD.decode(value.as_str().unwrap()).must()).must();
    assert_eq!(secret["metadata"]["labels"]["argocd.argoproj.io/secret-type"], "cluster");
    assert_eq!(decoded(&secret["data"]["server"]), format!("https://{}/east", hub.gateway.address));
    let config: Value = serde_json::from_str(&decoded(&secret["data"]["config"])).must();
    let caller = Caller::new(hub.gateway.address, &decoded(&config["tlsClientConfig"]["caData"]));
    assert_eq!(caller.token(config["bearerToken"].as_str().unwrap()).get("/east/version").await.status, 200);
}

#[tokio::test]
async fn status_says_who_is_connected_and_why_not() {
    let (hub, waiting) = (fleet().await.hub, unique("waiting"));
    hub.install.register(&waiting, json!({})).await.must();
    let status = eventually("the manager reports on both", async || {
        let status = hub.spokewire(&format!("status {waiting} east -o json")).json().await;
        let [east, other] = [0, 1].map(|index| &status["spokes"][index]);
        anyhow::ensure!(east["settingsApplied"] == true && other["state"] == "AwaitingAgent", "{status}");
        Ok(status)
    })
    .await;
    assert_eq!(status["hub"]["namespace"], hub.namespace);
    assert_eq!(status["spokes"][0]["agentVersion"], env!("CARGO_PKG_VERSION"));

    let table = hub.spokewire(&format!("status {waiting} east")).ok().await;
    let row = |name: &str| table.lines().find(|line| line.starts_with(name)).unwrap();
    assert_has(&table, "1 of 2 connected");
    assert_eq!(row("east ").split_whitespace().nth(1), Some("Connected"));
    assert_has(row(&waiting), "no agent has joined yet");
}
