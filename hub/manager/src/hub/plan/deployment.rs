//! The proxy-servers' Deployment and PodDisruptionBudget.

use serde_json::{Value, json};
use spokewire_api::{
    configuration::ConfigurationSpec,
    names::{
        GATEWAY_PORT, KONNECTIVITY_PORT, PEER_PORT, PROXY_SERVER, TLS_PROFILE_HASH_ANNOTATION, TUNNEL_PORT,
    },
};
use spokewire_runtime::tls::Profile;

use crate::hub::{
    inputs::Inputs,
    objects::{COMPONENT_LABEL, Desired, Kind, NAME_LABEL, selector},
};

pub const COMPONENT: &str = "proxy-server";
const PROBE_PORT: u16 = 8080;
/// Beyond the drain timeout: for the delay before a drain, and for closing after it.
const GRACE_SECONDS: u64 = 30;

pub fn metrics_port(spec: &ConfigurationSpec) -> u16 {
    if spec.monitoring.plain_http { 9090 } else { 8443 }
}

/// Every port that a proxy-server listens on, by name.
pub fn ports(spec: &ConfigurationSpec) -> impl Iterator<Item = (&'static str, u16)> {
    let always = [
        ("gateway", GATEWAY_PORT),
        ("tunnel", TUNNEL_PORT),
        ("peer", PEER_PORT),
        ("metrics", metrics_port(spec)),
        ("probes", PROBE_PORT),
    ];
    always.into_iter().chain(spec.konnectivity.enabled.then_some(("konnectivity", KONNECTIVITY_PORT)))
}

pub fn deployment(inputs: &Inputs, profile: &Profile) -> Desired {
    let server = &inputs.spec.proxy_server;
    let (mut labels, mut annotations) = (json!(server.pod_labels), json!(server.pod_annotations));
    labels[NAME_LABEL] = "spokewire".into();
    labels[COMPONENT_LABEL] = COMPONENT.into();
    annotations[TLS_PROFILE_HASH_ANNOTATION] = profile.hash().into();
    let spread = |topology| {
        json!({
            "topologyKey": topology,
            "maxSkew": 1,
            "whenUnsatisfiable": "ScheduleAnyway",
            "labelSelector": {"matchLabels": selector(COMPONENT)},
            // Otherwise the pods that a rollout replaces would count.
            "matchLabelKeys": ["pod-template-hash"],
        })
    };
    let pod = json!({
        "serviceAccountName": PROXY_SERVER,
        "automountServiceAccountToken": true,
        "enableServiceLinks": false,
        "terminationGracePeriodSeconds": server.drain_timeout.0.as_secs() + GRACE_SECONDS,
        // No user ID is named, since OpenShift assigns one.
        "securityContext": {"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}},
        "imagePullSecrets": server.image_pull_secrets,
        "nodeSelector": server.node_selector,
        "tolerations": server.tolerations,
        "affinity": server.affinity,
        "priorityClassName": server.priority_class_name,
        "topologySpreadConstraints": match server.topology_spread_constraints.is_empty() {
            true => json!(["topology.kubernetes.io/zone", "kubernetes.io/hostname"].map(spread)),
            false => json!(server.topology_spread_constraints),
        },
        "containers": [container(inputs)],
    });
    let spec = json!({
        "replicas": server.replicas,
        "revisionHistoryLimit": 3,
        // Every new replica is there before an old one drains, so each agent moves once.
        "strategy": {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": "100%", "maxUnavailable": 0}},
        "selector": {"matchLabels": selector(COMPONENT)},
        "template": {"metadata": {"labels": labels, "annotations": annotations}, "spec": pod},
    });
    Desired::new(
        Kind::Deployment,
        PROXY_SERVER,
        json!({"metadata": {"labels": selector(COMPONENT)}, "spec": spec}),
    )
}

fn container(inputs: &Inputs) -> Value {
    let (spec, server) = (&inputs.spec, &inputs.spec.proxy_server);
    let mut args = vec![
        "proxy-server".to_owned(),
        format!("--log-level={}", server.log_level.as_str()),
        format!("--drain-timeout={}", String::from(server.drain_timeout)),
        format!("--buffer-budget-mib={}", server.buffer_budget_mib),
        format!("--threads={}", server.threads),
    ];
    args.extend(spec.konnectivity.enabled.then(|| format!("--konnectivity-address=:{KONNECTIVITY_PORT}")));
    args.extend(
        spec.monitoring.plain_http.then(|| format!("--plain-metrics-address=:{}", metrics_port(spec))),
    );
    let env = [("POD_NAME", "metadata.name"), ("POD_NAMESPACE", "metadata.namespace"), ("POD_IP", "status.podIP")]
        .map(|(name, path)| json!({"name": name, "valueFrom": {"fieldRef": {"apiVersion": "v1", "fieldPath": path}}}));
    let probe = |path: &str, period: u32| json!({"httpGet": {"path": path, "port": "probes"}, "periodSeconds": period, "timeoutSeconds": 5, "failureThreshold": 3});
    let usual_resources = json!({"requests": {"cpu": "100m", "memory": "128Mi"}});
    json!({
        "name": COMPONENT,
        "image": server.image.image.as_ref().filter(|image| !image.is_empty()).unwrap_or(&inputs.default_image),
        "imagePullPolicy": server.image.image_pull_policy,
        "args": args,
        "env": env,
        "ports": Vec::from_iter(ports(spec).map(|(name, port)| json!({"name": name, "containerPort": port, "protocol": "TCP"}))),
        "livenessProbe": probe("/healthz", 20),
        "readinessProbe": probe("/readyz", 2),
        "resources": server.resources.as_ref().filter(|given| **given != Default::default()).map_or(usual_resources, |given| json!(given)),
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "securityContext": {
            "allowPrivilegeEscalation": false,
            "readOnlyRootFilesystem": true,
            "capabilities": {"drop": ["ALL"]},
        },
    })
}

pub fn disruption_budget() -> Desired {
    let spec = json!({
        "maxUnavailable": 1,
        "unhealthyPodEvictionPolicy": "AlwaysAllow",
        "selector": {"matchLabels": selector(COMPONENT)},
    });
    Desired::new(
        Kind::PodDisruptionBudget,
        PROXY_SERVER,
        json!({"metadata": {"labels": selector(COMPONENT)}, "spec": spec}),
    )
}
