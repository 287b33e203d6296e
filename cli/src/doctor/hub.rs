//! The steps that every spoke shares.

use std::time::Duration;

use k8s_openapi::{api::coordination::v1::Lease, jiff::Timestamp};
use kube::{Api, api::ListParams};
use spokewire_api::{
    ProxyConfiguration,
    configuration::{ConfigurationStatus, READY},
    names,
};
use spokewire_runtime::peers::LEASE_LABEL;

use super::{Finding, Walk, broken, cause, ok, warning};
use crate::{
    gateway::Gateway,
    hub::{Flags, Hub},
    output::{age, counted},
    summary::HubSummary,
};

const API_TIMEOUT: Duration = Duration::from_secs(15);
/// A Lease's times are by another machine's clock.
const CLOCK_SKEW_SECONDS: i64 = 5;
const EXPOSED: &str = "Exposed";
const CERTIFICATES_READY: &str = "CertificatesReady";

pub struct Reached {
    pub hub: Hub,
    pub gateway: Gateway,
    pub status: ConfigurationStatus,
}

pub async fn walk(walk: &mut Walk, flags: &Flags) -> Option<Reached> {
    let (hub, finding) = walk.need("Hub API", api(flags).await)?;
    walk.step("Hub API", finding)?;
    let configuration = walk.need("CRDs", configuration(&hub).await)?;
    walk.step("CRDs", ok("installed, with the ProxyConfiguration default"))?;

    let status = configuration.status.clone().unwrap_or_default();
    let namespace = hub.namespace().await.unwrap_or_else(|_| names::HUB_NAMESPACE.to_owned());
    let leases = Api::namespaced(hub.client.clone(), &namespace);
    walk.step("Manager", manager(&leases, &configuration, &namespace).await)?;
    walk.step("Endpoints", endpoints(&status))?;
    walk.step("Certificates", certificates(&status))?;
    walk.step("Proxy-servers", replicas(&leases, &status, &namespace).await)?;
    let (gateway, finding) = walk.need("Gateway", gateway(&hub, &status).await)?;
    walk.step("Gateway", finding)?;
    walk.step("Configuration", rest(&configuration, &status))?;
    Some(Reached { hub, gateway, status })
}

async fn api(flags: &Flags) -> Result<(Hub, Finding), Finding> {
    let remedy = "choose the hub with --context or --kubeconfig, and try `kubectl version` there";
    let hub = flags.connect().await.map_err(|error| broken(cause(error), remedy))?;
    let url = hub.config.cluster_url.to_string();
    let version = tokio::time::timeout(API_TIMEOUT, hub.client.apiserver_version()).await;
    let version = version.map_err(|_| broken(format!("{url} does not answer"), remedy))?;
    let version = version.map_err(|error| broken(format!("{url}: {}", cause(error)), remedy))?;
    Ok((hub, ok(format!("{url} runs Kubernetes {}", version.git_version))))
}

async fn configuration(hub: &Hub) -> Result<ProxyConfiguration, Finding> {
    let configurations = Api::<ProxyConfiguration>::all(hub.client.clone());
    configurations.get(names::CONFIGURATION).await.map_err(|error| match error {
        kube::Error::Api(status) if status.is_not_found() => {
            let kind_is_known = status.details.is_some_and(|details| !details.name.is_empty());
            let missing = if kind_is_known { "the ProxyConfiguration default" } else { "Spokewire's API" };
            broken(
                format!("{missing} is not on this cluster"),
                "choose the hub with --context, or install the hub chart",
            )
        }
        _ => broken(cause(error), "log in to the hub, as someone who has the ClusterRole spokewire-user"),
    })
}

/// The holder, if the Lease is current.
fn holder(lease: &Lease) -> Option<&str> {
    let spec = lease.spec.as_ref()?;
    let ends = spec.renew_time.as_ref()?.0.as_second() + i64::from(spec.lease_duration_seconds?);
    let holder = spec.holder_identity.as_deref().filter(|holder| !holder.is_empty());
    holder.filter(|_| Timestamp::now().as_second() <= ends + CLOCK_SKEW_SECONDS)
}

fn pods(namespace: &str, component: &str) -> String {
    format!(
        "see why with `kubectl -n {namespace} describe pods -l app.kubernetes.io/component={component}`, and their logs"
    )
}

fn not_checked(error: kube::Error) -> Finding {
    warning(format!("not checked: {}", cause(error)), "someone who has the role spokewire-admin can check it")
}

async fn manager(leases: &Api<Lease>, configuration: &ProxyConfiguration, namespace: &str) -> Finding {
    let remedy = pods(namespace, "manager");
    let Some(observed) = configuration.status.as_ref().and_then(|status| status.observed_generation) else {
        return broken("it has never reported on the ProxyConfiguration", remedy);
    };
    let lease = match leases.get_opt(names::MANAGER_LEASE).await {
        Ok(lease) => lease.unwrap_or_default(),
        Err(error) => return not_checked(error),
    };
    match holder(&lease) {
        None => {
            let since =
                lease.spec.and_then(|spec| spec.renew_time).map(|time| format!(" for {}", age(time.0)));
            broken(
                format!(
                    "none has led{}, so statuses are stale and no token is issued",
                    since.unwrap_or_default()
                ),
                remedy,
            )
        }
        Some(leader) if Some(observed) != configuration.metadata.generation => {
            warning(format!("{leader} leads, but has not yet acted on the last change"), remedy)
        }
        Some(leader) => ok(format!("{leader} leads")),
    }
}

fn problem<'a>(status: &'a ConfigurationStatus, kind: &str) -> Option<&'a str> {
    let condition = status.conditions.iter().find(|condition| condition.type_ == kind)?;
    (condition.status != "True").then_some(&condition.message)
}

fn endpoints(status: &ConfigurationStatus) -> Finding {
    let remedy = "check tunnel and gateway in the hub chart's values";
    match (&status.tunnel_address, &status.gateway_url, problem(status, EXPOSED)) {
        (Some(_), Some(_), Some(problem)) => warning(problem, remedy),
        (Some(tunnel), Some(_), None) if tunnel.contains(".svc") => warning(
            format!("agents dial {tunnel}, which only the hub's own cluster can reach"),
            "set tunnel.type in the hub chart, such as to LoadBalancer",
        ),
        (Some(tunnel), Some(gateway), None) => ok(format!("agents dial {tunnel}, and callers {gateway}")),
        (_, _, problem) => broken(problem.unwrap_or("the tunnel or the gateway has no address"), remedy),
    }
}

fn certificates(status: &ConfigurationStatus) -> Finding {
    match problem(status, CERTIFICATES_READY) {
        // The last good ones may still serve, which the gateway's step will show.
        Some(problem) => warning(problem, "check certificates in the hub chart's values"),
        None => ok("issued and current"),
    }
}

async fn replicas(leases: &Api<Lease>, status: &ConfigurationStatus, namespace: &str) -> Finding {
    let announced = match leases.list(&ListParams::default().labels(&format!("{LEASE_LABEL}=true"))).await {
        Ok(announced) => announced,
        Err(error) => return not_checked(error),
    };
    let running = announced.iter().filter(|lease| holder(lease).is_some());
    let (running, remedy) = (running.count(), pods(namespace, "proxy-server"));
    match (running, problem(status, READY)) {
        (0, problem) => broken(
            problem.map_or("none is running".to_owned(), |it| format!("none is running: {it}")),
            remedy,
        ),
        (_, Some(problem)) => {
            warning(format!("{} running, but {problem}", counted(running, "replica")), remedy)
        }
        (_, None) => ok(format!("{} running", counted(running, "replica"))),
    }
}

async fn gateway(hub: &Hub, status: &ConfigurationStatus) -> Result<(Gateway, Finding), Finding> {
    let gateway = Gateway::connect(hub).await.map_err(|error| match cause(error) {
        detail if detail.contains("certificate") => broken(
            detail,
            "whatever is in front of the gateway must pass TLS through, and gateway.address must name it",
        ),
        detail => broken(
            detail,
            "check that gateway.address leads to the Service spokewire-gateway, and any firewall between",
        ),
    })?;
    let refusal = gateway.fleet().await.err().and_then(|error| match error.downcast() {
        Ok(kube::Error::Api(status)) if status.code != 403 => Some(status),
        _ => None,
    });
    let finding = match refusal {
        Some(status) if status.code == 401 => broken(
            status.message,
            "it takes the hub's bearer tokens and client certificates, but not those of a proxy in front of the hub's API",
        ),
        Some(status) => broken(status.message, "see the proxy-servers' logs"),
        None if gateway.is_forwarded() => warning(
            format!(
                "{} cannot be reached from here, but a port-forward works",
                status.gateway_url.as_deref().unwrap_or_default()
            ),
            "for kubectl to work from here, set gateway.type in the hub chart, or see `spokewire kubeconfig --server`",
        ),
        None => ok("its certificate verifies, and it accepts your credentials"),
    };
    Ok((gateway, finding))
}

/// The conditions that no earlier step covers.
fn rest(configuration: &ProxyConfiguration, status: &ConfigurationStatus) -> Finding {
    let others = status
        .conditions
        .iter()
        .filter(|it| ![READY, EXPOSED, CERTIFICATES_READY].contains(&it.type_.as_str()));
    let problems: Vec<&str> = others.filter_map(|condition| problem(status, &condition.type_)).collect();
    if problems.is_empty() {
        ok(format!("the TLS profile is {}", HubSummary::of(configuration).tls_profile.unwrap_or_default()))
    } else {
        warning(problems.join("; "), "see `kubectl describe proxyconfiguration default`")
    }
}
