//! Fetches an issuer's keys by way of its discovery document.

use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use bytes::Bytes;
use http::{Request, Uri, header};
use hyper_util::rt::TokioIo;
use ipnet::IpNet;
use serde::Deserialize;
use spokewire_runtime::{
    body,
    net::{self, Tls},
    tls::{Profile, Roots},
};
use tokio::net::TcpStream;
use tokio_util::task::AbortOnDropHandle;

use super::{super::keys::KeySet, guard};

const TIMEOUT: Duration = Duration::from_secs(8);
const MAX_BYTES: usize = 1 << 20;
const MAX_REDIRECTS: usize = 3;

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Source {
    pub issuer: String,
    pub roots_pem: Option<String>,
    pub allowed: Vec<IpNet>,
}

#[derive(Deserialize)]
struct Discovery {
    issuer: String,
    jwks_uri: String,
}

impl Source {
    pub async fn keys(&self) -> anyhow::Result<KeySet> {
        tokio::time::timeout(TIMEOUT, self.discover()).await.context("the issuer did not answer in time")?
    }

    async fn discover(&self) -> anyhow::Result<KeySet> {
        let roots = match &self.roots_pem {
            Some(pem) => Roots::from_pem(pem.as_bytes()).context("certificateAuthority")?,
            None => Roots::from_der(rustls_native_certs::load_native_certs().certs),
        };
        let url = format!("{}/.well-known/openid-configuration", self.issuer.trim_end_matches('/'));
        let discovery: Discovery =
            serde_json::from_slice(&self.get(&url, &roots).await?).context("the discovery document")?;
        ensure!(
            discovery.issuer == self.issuer,
            "the discovery document is for the issuer {:?}",
            discovery.issuer
        );
        KeySet::parse(&self.get(&discovery.jwks_uri, &roots).await?)
            .context("jwks_uri does not hold a key set")
    }

    async fn get(&self, url: &str, roots: &Roots) -> anyhow::Result<Bytes> {
        let mut uri: Uri = url.parse()?;
        for _ in 0..=MAX_REDIRECTS {
            let authority = uri
                .authority()
                .filter(|_| uri.scheme_str() == Some("https"))
                .context("only https:// URLs are fetched")?;
            let name = net::server_name(authority.host()).map_err(anyhow::Error::from_boxed)?;
            let socket = self.dial(&name.to_str(), authority.port_u16().unwrap_or(443)).await?;
            let io =
                Tls::connect(socket, name, Profile::default().client_config(roots, None, &[b"http/1.1"])?)
                    .await?;
            let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(io)).await?;
            let _connection = AbortOnDropHandle::new(tokio::spawn(connection));
            let request = Request::get(uri.path_and_query().map_or("/", |path| path.as_str()))
                .header(header::HOST, authority.as_str())
                .header(header::ACCEPT, "application/json")
                .header(header::USER_AGENT, "spokewire");
            let response = sender.send_request(request.body(body::empty())?).await?;
            let status = response.status();
            match response
                .headers()
                .get(header::LOCATION)
                .filter(|_| status.is_redirection())
                .map(|it| it.to_str())
                .transpose()?
            {
                Some(path) if path.starts_with('/') => uri = format!("https://{authority}{path}").parse()?,
                Some(location) => uri = location.parse()?,
                None if status.is_success() => {
                    let collected = body::collect(body::boxed(response.into_body()), MAX_BYTES).await;
                    return collected.map_err(anyhow::Error::from_boxed);
                }
                None => bail!("{} answered {status}", authority.host()),
            }
        }
        Err(anyhow!("more than {MAX_REDIRECTS} redirects"))
    }

    /// Dials the very addresses that were checked, so a second look-up cannot give others.
    async fn dial(&self, host: &str, port: u16) -> anyhow::Result<TcpStream> {
        let found = tokio::net::lookup_host((host, port))
            .await
            .with_context(|| format!("could not look up {host}"))?;
        let (open, refused): (Vec<_>, Vec<_>) =
            found.partition(|address| guard::may_dial(address.ip(), &self.allowed));
        if let (None, Some(address)) = (open.first(), refused.first()) {
            bail!(
                "{host} is at {}, a special-purpose address; list its range in gateway.oidcAllowedRanges to allow it",
                address.ip()
            );
        }
        TcpStream::connect(open.as_slice()).await.with_context(|| format!("could not connect to {host}"))
    }
}
