//! Calls the gateway with the user's own credentials, directly or through a port-forward.

use std::{net::Ipv4Addr, time::Duration};

use anyhow::{Context, Result, anyhow};
use http::{Request, Uri, header::CONTENT_TYPE};
use k8s_openapi::api::core::v1::Pod;
use kube::{Api, Client, Config, ResourceExt, api::ListParams};
use rustls::pki_types::{CertificateDer, pem::PemObject};
use serde::{Serialize, de::DeserializeOwned};
use spokewire_api::{
    ProxyConfiguration, names,
    report::{FLEET_PATH, FleetReport},
};
use tokio::net::{TcpListener, TcpStream};
use tokio_util::task::AbortOnDropHandle;

use crate::{hub::Hub, output::describe};

const PROXY_SERVER_PODS: &str = "app.kubernetes.io/name=spokewire,app.kubernetes.io/component=proxy-server";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const CALL_TIMEOUT: Duration = Duration::from_secs(60);

/// Where the hub says that its gateway is.
pub struct Endpoint {
    pub url: Uri,
    /// Absent if the system's roots verify the gateway.
    pub ca_pem: Option<String>,
}

impl Endpoint {
    pub fn of(configuration: &ProxyConfiguration) -> Result<Self> {
        let status = configuration.status.clone().unwrap_or_default();
        let url =
            status.gateway_url.context("the gateway has no address yet; `spokewire doctor` says why")?;
        let url = url.parse().with_context(|| format!("the gateway's address {url:?} is not a URL"))?;
        Ok(Self { url, ca_pem: status.gateway_ca })
    }

    pub fn host(&self) -> &str {
        self.url.host().unwrap_or_default().trim_matches(['[', ']'])
    }

    pub fn is_cluster_internal(&self) -> bool {
        self.host().ends_with(".svc") || self.host().contains(".svc.")
    }
}

pub struct Gateway {
    client: Client,
    forwarder: Option<AbortOnDropHandle<()>>,
}

impl Gateway {
    pub async fn connect(hub: &Hub) -> Result<Self> {
        let endpoint = Endpoint::of(&hub.configuration().await?)?;
        let mut config = Config::new(endpoint.url.clone());
        config.auth_info = hub.config.auth_info.clone();
        config.connect_timeout = Some(CONNECT_TIMEOUT);
        config.default_retry = false;
        config.root_cert = endpoint.ca_pem.as_deref().map(certificates).transpose()?;

        let mut direct = config.clone();
        direct.proxy_url = hub.config.proxy_url.clone();
        let direct = Self { client: direct.try_into()?, forwarder: None };
        let Err(direct_error) = direct.answers().await else { return Ok(direct) };

        Self::forwarded(hub, &endpoint, config).await.map_err(|error| {
            anyhow!(
                "cannot reach the gateway at {} ({}), nor through a port-forward ({})",
                endpoint.url,
                describe(&direct_error),
                describe(&error)
            )
        })
    }

    /// Each connection picks a pod anew, so this outlasts a rollout.
    async fn forwarded(hub: &Hub, endpoint: &Endpoint, mut config: Config) -> Result<Self> {
        let pods = Api::<Pod>::namespaced(hub.client.clone(), &hub.namespace().await?);
        pods.portforward(&ready_pod(&pods).await?, &[names::GATEWAY_PORT]).await?.abort();

        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        config.cluster_url = format!("https://{}", listener.local_addr()?).parse()?;
        config.tls_server_name = Some(endpoint.host().to_owned());
        config.connect_timeout = Some(CALL_TIMEOUT);
        let forwarder = AbortOnDropHandle::new(tokio::spawn(async move {
            while let Ok((connection, _)) = listener.accept().await {
                tokio::spawn(forward(pods.clone(), connection));
            }
        }));
        let gateway = Self { client: config.try_into()?, forwarder: Some(forwarder) };
        gateway.answers().await?;
        Ok(gateway)
    }

    /// Any answer will do, a refusal too.
    async fn answers(&self) -> Result<()> {
        let request = Request::get(FLEET_PATH).body(kube::client::Body::empty())?;
        within_timeout(self.client.send(request)).await.map(drop)
    }

    pub fn is_forwarded(&self) -> bool {
        self.forwarder.is_some()
    }

    pub async fn fleet(&self) -> Result<FleetReport> {
        self.get(FLEET_PATH).await
    }

    /// A refusal is a `kube::Error::Api`.
    pub async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        within_timeout(self.client.request(Request::get(path).body(Vec::new())?)).await
    }

    pub async fn post<T: DeserializeOwned>(&self, path: &str, body: &impl Serialize) -> Result<T> {
        let request = Request::post(path).header(CONTENT_TYPE, "application/json");
        within_timeout(self.client.request(request.body(serde_json::to_vec(body)?)?)).await
    }
}

async fn within_timeout<T>(call: impl Future<Output = kube::Result<T>>) -> Result<T> {
    Ok(tokio::time::timeout(CALL_TIMEOUT, call).await.context("the gateway did not answer in time")??)
}

pub fn certificates(pem: &str) -> Result<Vec<Vec<u8>>> {
    CertificateDer::pem_slice_iter(pem.as_bytes())
        .map(|certificate| Ok(certificate.context("the CA is not PEM")?.to_vec()))
        .collect()
}

async fn ready_pod(pods: &Api<Pod>) -> Result<String> {
    let is_ready = |pod: &Pod| {
        let mut conditions = pod.status.iter().flat_map(|status| status.conditions.iter().flatten());
        pod.metadata.deletion_timestamp.is_none()
            && conditions.any(|condition| condition.type_ == "Ready" && condition.status == "True")
    };
    let listed = pods.list(&ListParams::default().labels(PROXY_SERVER_PODS)).await?;
    listed.into_iter().find(is_ready).map(|pod| pod.name_any()).context("no proxy-server pod is ready")
}

async fn forward(pods: Api<Pod>, mut connection: TcpStream) -> Result<()> {
    let mut forwarder = pods.portforward(&ready_pod(&pods).await?, &[names::GATEWAY_PORT]).await?;
    let mut stream = forwarder.take_stream(names::GATEWAY_PORT).context("the port was not forwarded")?;
    let copied = tokio::io::copy_bidirectional(&mut connection, &mut stream).await;
    forwarder.abort();
    Ok(copied.map(drop)?)
}
