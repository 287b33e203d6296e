//! Reaching the spoke's API, its Services and everyone's metrics.

use anyhow::{Result, bail, ensure};
use http::Request;

use crate::{
    cluster::Cluster,
    fleet::{Fleet, HUB},
    session::Session,
};

/// The one agent has a tunnel to only one of them.
pub async fn kubectl_works_through_each_replica(fleet: &Fleet) -> Result<()> {
    let identify = "get namespace/kube-system --output jsonpath={.metadata.uid}";
    let spoke = fleet.spoke.run(&format!("kubectl {identify}")).await?;
    let replicas = fleet.hub_witness.names("proxy-server");
    assert_eq!(replicas.len(), 2);
    for replica in replicas {
        let (_forward, address) =
            Session::forward(&fleet.hub, &format!("kubectl {HUB} port-forward {replica} :9092")).await?;
        let kubectl = format!("kubectl --server https://{address}/edge-1 --namespace spokewire-shop");
        assert_eq!(fleet.tunnel.run(&format!("{kubectl} {identify}")).await?, spoke);
        let piped = fleet.tunnel.run(&format!("echo {replica} | {kubectl} exec -i toolbox -- cat")).await?;
        assert_eq!(piped, replica);
    }
    Ok(())
}

pub async fn a_hub_administrator_needs_no_token(fleet: &Fleet) -> Result<()> {
    fleet.hub.run("spokewire kubeconfig edge-1 >administrator.kubeconfig").await?;
    let through = Cluster::new("administrator.kubeconfig".into(), fleet.folder.path());
    assert_eq!(through.whoami().await?, format!("cluster:hub:{}", fleet.hub.whoami().await?));
    // The spoke granted only `view`.
    let answers = through.run("kubectl auth can-i list pods; ! kubectl auth can-i delete pods").await?;
    assert_eq!(answers, "yes\nno");
    Ok(())
}

pub async fn only_an_exposed_service_is_reached(fleet: &Fleet) -> Result<()> {
    let client = fleet.tunnel.client().await?;
    let fetch = async |service: &str| {
        let path = format!("/api/v1/namespaces/spokewire-shop/services/{service}/proxy-service/index.html");
        anyhow::Ok(client.request_text(Request::get(path).body(Vec::new())?).await)
    };
    for service in ["http:web:80", "http:web:http", "http:web:", "http:headless:80"] {
        assert_eq!(fetch(service).await??, "open for business\n", "{service}");
    }
    match fetch("http:hidden:80").await? {
        Err(kube::Error::Api(status)) => assert_eq!(status.code, 403, "{status:?}"),
        other => bail!("the Service that is not exposed gave {other:?}"),
    }
    Ok(())
}

/// As Prometheus would: with the chart's token, and verifying each Service's name.
pub async fn the_scrape_token_reads_every_component(fleet: &Fleet) -> Result<()> {
    let secret = |name: &str, key: &str| {
        format!("kubectl {HUB} get secret/{name} --template '{{{{index .data \"{key}\" | base64decode}}}}'")
    };
    let (token, ca) = (secret("spokewire-metrics-token", "token"), secret("spokewire-metrics-tls", "ca.crt"));
    for (service, path, component) in [
        ("spokewire-manager-metrics", "metrics", "manager"),
        ("spokewire-proxy-server-metrics", "metrics", "proxy-server"),
        ("spokewire-proxy-server-metrics", "metrics/spokes/edge-1", "agent"),
    ] {
        let forward = format!("kubectl {HUB} port-forward service/{service} :metrics");
        let (_forward, address) = Session::forward(&fleet.hub, &forward).await?;
        let curl = format!(
            "curl --fail --silent --show-error --noproxy '*' --cacert <({ca}) --oauth2-bearer $({token}) \
             --connect-to ::{address} https://{service}.spokewire-system.svc/{path}"
        );
        let metrics = fleet.hub.run(&curl).await?;
        let is_own =
            |line: &str| line.starts_with("spokewire_up{") && line.contains(&format!("\"{component}\""));
        ensure!(metrics.lines().any(is_own), "{service}/{path} is not the {component}'s:\n{metrics}");
    }
    Ok(())
}
