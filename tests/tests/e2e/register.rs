//! `spokewire register` and `unregister`.

use std::collections::BTreeSet;

use k8s_openapi::api::{apps::v1::Deployment, rbac::v1::ClusterRoleBinding};
use kube::api::ListParams;
use serde_json::json;
use spokewire_api::enrollment::Enrollment;
use spokewire_cli::rig;
use spokewire_proto::JoinToken;
use spokewire_tests::*;

/// Runs what the installed Deployment's pod would.
async fn run_agent(cluster: &Cluster, namespace: &str) -> Component {
    let deployments = cluster.api::<Deployment>(namespace);
    let deployment =
        eventually("the chart is installed", async || Ok(deployments.get("spokewire-agent").await?)).await;
    let args =
        serde_json::from_value(json!(deployment)["spec"]["template"]["spec"]["containers"][0]["args"].take());
    let agent =
        rig::Agent::installed(&cluster.0, namespace, args.must()).replica(&unique("agent")).await.must();
    show_on_failure(&agent);
    agent.restart().await.must();
    agent
}

#[tokio::test]
async fn the_printed_command_is_all_that_the_first_kubectl_call_needs() {
    let (hub, east) = (Hub::shared().await, Cluster::east().await);
    let (name, namespace) = (unique("printed"), unique("agent"));
    let group = r#"o'brien's "team" $(id) `id` \n %s #1"#;
    let member = hub.cluster.user_with(json!({"username": unique("member"), "groups": [group]}));
    let register = hub.spokewire(&format!("register {name} --agent-namespace {namespace} --grant"));
    let register =
        register.arg(format!("view=group:{group}")).env("XDG_CACHE_HOME", scratch_folder().join("it's here"));
    let command = register.ok().await;
    assert_eq!(command.lines().count(), 1, "{command}");
    assert!(
        !command.split_once("| helm").unwrap().1.contains("spokewire1."),
        "the token is in helm's arguments"
    );

    Run::new("sh", "").stdin(command).in_folder("/").kubeconfig(&east.kubeconfig).ok().await;
    let _agent = run_agent(east, &namespace).await;
    hub.connected(&name).await;

    let own = Run::spokewire(&format!("kubeconfig {name}")).kubeconfig(hub.cluster.kubeconfig_of(&member));
    let kubeconfig = scratch_file("kubeconfig", &own.ok().await);
    let kubectl = |args| Run::new("kubectl", args).kubeconfig(&kubeconfig);
    assert_has(kubectl("get namespaces -o name").ok().await, &namespace);
    assert_has(kubectl("get secrets").fails().await, "cannot list");
    hub.caller(&member).get("/east/version").await.refusal(403);
}

#[tokio::test]
async fn registering_again_only_adds_and_unregistering_removes_both_sides() {
    let (hub, east) = (Hub::shared().await, Cluster::east().await);
    let (name, namespace) = (unique("installed"), unique("agent"));
    let both = std::env::join_paths([&hub.cluster.kubeconfig, &east.kubeconfig]).must();
    let spokewire = |args: String| {
        let target = format!("--spoke-context {} --agent-namespace {namespace}", east.name);
        Run::spokewire(&format!("{args} {target}")).kubeconfig(&both)
    };
    let record = async || Enrollment::of(&hub.spokes().get(&name).await.must()).unwrap();
    let values = || east.helm(&format!("get values spokewire-agent -n {namespace} -o json")).json();

    let first = format!(
        "register {name} --grant view=user:ann --expose a/one --label env=test --agent-image mirror/agent:1"
    );
    let (output, _agent) = tokio::join!(spokewire(first).ends(true), run_agent(east, &namespace));
    assert_has(&output.stderr, format!("spoke/{name} connected"));
    assert!(!format!("{output:?}").contains("spokewire1."), "the token was printed");
    let joined = record().await;

    spokewire(format!("register {name} --grant edit=group:dev --expose b/two:web")).ok().await;
    assert_eq!(record().await, joined);
    let now = values().await;
    assert_eq!(
        now["grants"],
        json!([{"clusterRole": "view", "user": "ann"}, {"clusterRole": "edit", "group": "dev"}])
    );
    assert_eq!(
        (&now["allowedServices"], &now["image"]),
        (&json!(["a/one", "b/two"]), &json!("mirror/agent:1"))
    );
    let spoke = json!(hub.spokes().get(&name).await.must());
    assert_eq!(spoke["metadata"]["labels"], json!({"env": "test"}));
    let exposed =
        json!([{"namespace": "a", "service": "one"}, {"namespace": "b", "service": "two", "port": "web"}]);
    assert_eq!(spoke["spec"]["exposedServices"], exposed);
    let (bindings, binding) =
        (hub.cluster.all::<ClusterRoleBinding>(), format!("spokewire:spoke:{name}:proxy"));
    assert_eq!(bindings.get(&binding).await.must().subjects.unwrap().len(), 2);

    let other = unique("other");
    assert_has(spokewire(format!("register {other}")).fails().await, format!("belongs to the spoke {name}"));
    assert_eq!(hub.spokes().get_opt(&other).await.must(), None);
    let elsewhere = format!("register {name} --spoke-context {}", east.name);
    assert_has(Run::spokewire(&elsewhere).kubeconfig(&both).fails().await, "already has an agent");
    Run::spokewire(&format!("register {name} --new-token --spoke-context typo"))
        .kubeconfig(&both)
        .fails()
        .await;
    assert_eq!(record().await, joined);

    spokewire(format!("register {name} --new-token")).ok().await;
    assert_ne!(record().await.keys, joined.keys);
    assert_eq!(values().await["grants"], now["grants"]);

    spokewire(format!("unregister {name}")).ok().await;
    assert_eq!(hub.spokes().get_opt(&name).await.must(), None);
    assert_eq!(bindings.get_opt(&binding).await.must(), None);
    assert_eq!(east.api::<Deployment>(&namespace).get_opt("spokewire-agent").await.must(), None);
}

#[tokio::test]
async fn one_command_registers_300_spokes() {
    let hub = Hub::builder().replicas(0).start().await;
    let names: Vec<String> = (1..=300).map(|number| format!("edge-{number}")).collect();
    let register =
        || hub.spokewire(&format!("register {} edge-1 --label batch=one -o json", names.join(" "))).json();

    let registered = register().await;
    let token = |one: &serde_json::Value| one["token"].as_str().unwrap().parse::<JoinToken>().must();
    let tokens: Vec<JoinToken> = registered.as_array().unwrap().iter().map(token).collect();
    assert!(tokens.iter().map(|token| &token.spoke).eq(&names));
    assert_eq!(tokens.iter().map(|token| &token.secret).collect::<BTreeSet<_>>().len(), 300);
    assert!(register().await == registered, "registering again changed a token");

    // A reader that leaves early, as `head` does, is no error.
    let mut status = hub.spokewire("status -o json").spawn();
    status.line_with("{").await;
    assert_eq!(status.hang_up().await, (Some(0), String::new()));

    hub.spokewire("unregister spoke/edge-1 edge-2").ok().await;
    assert_has(hub.spokewire("unregister edge-1 edge-3").fails().await, "no such spoke: edge-1");
    assert_has(hub.spokewire("unregister -l").arg("").fails().await, "name the spokes");
    hub.spokewire("unregister -l batch=one --dry-run").ok().await;
    assert_eq!(hub.spokes().list_metadata(&ListParams::default()).await.must().items.len(), 298);
    hub.spokewire("unregister -l batch=one").ok().await;
    assert_eq!(hub.cluster.kubectl("get spokes -o name").ok().await, "");
}

#[tokio::test]
async fn a_dry_run_prints_what_kubectl_can_apply() {
    let (hub, name) = (Hub::shared().await, unique("gitops"));
    let manifests =
        Run::spokewire(&format!("register {name} --expose a/b:80 --label on=no --dry-run")).ok().await;
    hub.cluster.kubectl("apply -f -").stdin(manifests).ok().await;
    assert_eq!(hub.install.join_token(&name).await.must().spoke, name);
    let again = hub.spokewire(&format!("register {name} --expose a/b:80 --label on=no")).ends(true).await;
    assert_has(again.stderr, format!("spoke/{name} unchanged"));
    let elsewhere = hub.spokewire(&format!("register {name} -n wrong --timeout 5s")).fails().await;
    assert_has(elsewhere, "in the namespace wrong does not hold it");
}

#[tokio::test]
async fn mistakes_are_named_before_anything_changes() {
    let (hub, east, name) = (Hub::shared().await, Cluster::east().await, unique("mistake"));
    for (args, message) in [
        ("Edge_1", "try edge-1"),
        ("--grant admin", "ROLE=group:NAME"),
        ("--expose web", "NAMESPACE/SERVICE"),
        ("--token-lifetime 5", "with its unit"),
        ("--label bad!=x", "bad!"),
        ("--context typo", "no context \"typo\""),
        ("--kubeconfig /no/such/file", "no kubeconfig found at /no/such/file"),
    ] {
        assert_has(hub.spokewire(&format!("register {name} {args}")).fails().await, message);
    }
    assert_eq!(hub.spokes().get_opt(&name).await.must(), None);
    assert_has(
        Run::spokewire("register a").kubeconfig(&east.kubeconfig).fails().await,
        "not installed on the cluster",
    );
}
