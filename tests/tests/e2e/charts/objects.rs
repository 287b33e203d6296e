use serde_json::{Value, json};
use spokewire_cli::chart::{AGENT, HUB};
use spokewire_tests::*;

use super::{NAMESPACE, find, render, template};

/// Would add a field, an object or a template if it were pasted into YAML.
const TRICKY: &str = "a: \"b\" # c\n---\nkind: Pod\n{{ fail \"x\" }} $(POD_NAME) \\ é";
const PEM: &str = "-----BEGIN CERTIFICATE-----\r\nAAAA\r\n-----END CERTIFICATE-----\r\n";

fn placement() -> Value {
    json!({
        "replicas": 3,
        "resources": {"limits": {"cpu": 0.5, "memory": "1Gi"}},
        "nodeSelector": {"edge": "true"},
        "tolerations": [{"key": "edge", "operator": "Exists"}],
        "affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [{"topologyKey": "zone", "labelSelector": {}}]}},
        "topologySpreadConstraints": [{"maxSkew": 2, "topologyKey": "rack", "whenUnsatisfiable": "DoNotSchedule", "labelSelector": {}}],
        "priorityClassName": "123",
        "podLabels": {"team": "007", "app.kubernetes.io/name": "mine"},
        "podAnnotations": {"note": TRICKY},
    })
}

fn hub_values() -> Value {
    json!({
        "image": "registry.example/hub:1",
        "imagePullSecrets": [{"name": "no"}],
        "manager": placement(),
        "proxyServer": placement(),
        "tlsProfile": {"profileType": "custom", "minTLSVersion": 1.3, "groups": ["X25519", "P-256"], "cipherSuites": TRICKY},
        "users": [{"group": TRICKY}],
        "admins": [{"user": "null"}],
        "prometheus": {"serviceAccounts": [{"namespace": "monitoring", "name": "prometheus"}]},
        "tunnel": {"type": "LoadBalancer", "annotations": {"note": TRICKY}},
        "gateway": {"maxHeaderBytes": 262_144, "maxUnauthenticatedConnections": 20_000_000},
        "konnectivity": {"enabled": true},
        "monitoring": {"agent": "prometheus.io/builtin", "plainHttp": true},
    })
}

fn agent_values() -> Value {
    let mut values = json!({
        "joinToken": "spokewire1.abc\n",
        "imagePullSecrets": [{"name": "no"}],
        "identityPrefix": "$(POD_NAME)#\":",
        "grants": [{"clusterRole": "system:basic-user", "group": TRICKY}, {"clusterRole": "edit", "user": "1", "namespace": NAMESPACE}],
        "allowedServices": ["1/2", "shop/web"],
        "serviceCA": {"pem": PEM, "configMap": "true"},
        "proxy": {"url": "http://ada:s3cret@proxy.example:3128/\n", "noProxy": [".example", "10.0.0.0/8"], "ca": PEM},
        "drainTimeout": "1h08m",
        "monitoring": {"plainHttp": true},
        "networkPolicies": {"extraHubPorts": [7443], "extraEgress": [{"ports": [{"port": 9100}]}]},
    });
    values.as_object_mut().expect("a map").append(placement().as_object_mut().expect("a map"));
    values
}

#[tokio::test]
async fn an_api_server_takes_every_object_at_the_restricted_level() {
    let cluster = &Hub::shared().await.cluster;
    let metadata = json!({"name": NAMESPACE, "labels": {"pod-security.kubernetes.io/warn": "restricted"}});
    cluster.apply(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})).await;
    let bare =
        json!({"networkPolicies": {"enabled": false}, "monitoring": {"agent": "none"}, "tunnel": null});
    for (chart, values) in [(&HUB, hub_values()), (&HUB, bare), (&AGENT, agent_values()), (&AGENT, json!({}))]
    {
        let apply = cluster
            .kubectl("apply --server-side --force-conflicts --dry-run=server --warnings-as-errors -f -");
        apply.stdin(template(chart, &values).await.ok().await).ok().await;
    }
}

fn assert_placed(workload: &Value) {
    let (pod, wanted) = (&workload["spec"]["template"], placement());
    for field in ["nodeSelector", "tolerations", "affinity", "priorityClassName"] {
        assert_eq!(pod["spec"][field], wanted[field]);
    }
    assert_eq!(pod["spec"]["imagePullSecrets"], json!([{"name": "no"}]));
    assert_eq!(pod["spec"]["containers"][0]["resources"]["limits"], wanted["resources"]["limits"]);
    assert_eq!(pod["metadata"]["annotations"]["note"], TRICKY);
    assert_eq!(pod["metadata"]["labels"]["team"], "007");
    assert_eq!(pod["metadata"]["labels"]["app.kubernetes.io/name"], "spokewire");
    assert!(!workload.to_string().contains("runAsUser"), "OpenShift could not pick the user");
}

#[tokio::test]
async fn hub_values_arrive_as_they_were_written() {
    let (values, objects) = (hub_values(), render(&HUB, &hub_values()).await);
    assert_placed(find(&objects, "Deployment", "spokewire-manager"));
    assert_placed(find(&objects, "Job", "spokewire-crd-update"));

    let spec = &find(&objects, "ProxyConfiguration", "default")["spec"];
    assert_eq!([&spec["tunnel"], &spec["gateway"]], [&values["tunnel"], &values["gateway"]]);
    assert_eq!(spec["proxyServer"]["image"], values["image"]);
    assert_eq!(spec["proxyServer"]["imagePullSecrets"], values["imagePullSecrets"]);
    assert_eq!(
        find(&objects, "ConfigMap", "ocm-tls-profile")["data"],
        json!({"profileType": "custom", "minTLSVersion": "1.3", "groups": "X25519,P-256", "cipherSuites": TRICKY})
    );
    assert_eq!(find(&objects, "ClusterRoleBinding", "spokewire-user")["subjects"][0]["name"], TRICKY);
    let service = find(&objects, "Service", "spokewire-manager-metrics");
    assert_eq!(service["metadata"]["annotations"]["prometheus.io/port"], "9090");
}

#[tokio::test]
async fn agent_values_arrive_as_they_were_written() {
    let objects = render(&AGENT, &agent_values()).await;
    let deployment = find(&objects, "Deployment", "spokewire-agent");
    assert_placed(deployment);
    let pod = &deployment["spec"]["template"]["spec"];
    assert_eq!(pod["terminationGracePeriodSeconds"], 68 * 60 + 30);
    assert_eq!(pod["containers"][0]["args"][1], "--identity-prefix=$$(POD_NAME)#\":");
    assert!(objects.iter().all(|object| !object.to_string().contains("s3cret")));
    assert_eq!(find(&objects, "ConfigMap", "spokewire-agent-roots")["data"]["proxy.crt"], PEM);

    let grant = find(&objects, "ClusterRoleBinding", "spokewire-agent:chart-test:grant:system:basic-user");
    assert_eq!(grant["subjects"][0]["name"], format!("$(POD_NAME)#\":{TRICKY}"));
    assert_eq!(
        find(&objects, "RoleBinding", "spokewire-agent:chart-test:grant:edit")["subjects"][0]["kind"],
        "User"
    );
}

#[tokio::test]
async fn the_agents_policy_lets_it_reach_its_proxy() {
    for (proxy, port) in [
        (json!({"url": "http://ada:1234@proxy.example:3128/\n"}), 3128),
        (json!({"url": "http://ada:1234@proxy.example"}), 80),
        (json!({"url": "http://[2001:db8::1]"}), 80),
        (json!({"url": "proxy.example:8080"}), 8080),
        (json!({"existingSecret": "mine", "port": 8888}), 8888),
    ] {
        let objects = render(&AGENT, &json!({"proxy": proxy})).await;
        let hub = &find(&objects, "NetworkPolicy", "spokewire-agent")["spec"]["egress"][1]["ports"];
        assert_eq!(hub.as_array().unwrap().last().unwrap()["port"], port, "{proxy}");
    }
}

#[tokio::test]
async fn with_no_prefix_a_grant_still_cannot_name_this_clusters_own_identities() {
    let grants = ["system:authenticated", "ops"].map(|group| json!({"clusterRole": "view", "group": group}));
    let objects = render(&AGENT, &json!({"identityPrefix": "", "grants": grants})).await;
    let subjects = &find(&objects, "ClusterRoleBinding", "spokewire-agent:chart-test:grant:view")["subjects"];
    assert_eq!([&subjects[0]["name"], &subjects[1]["name"]], ["cluster:hub:system:authenticated", "ops"]);
}
