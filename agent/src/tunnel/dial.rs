//! Opens a mutual-TLS connection to the hub, directly or through an HTTP proxy.

use std::{io, time::Duration};

use anyhow::{Context, anyhow};
use http::{Request, Uri, header};
use hyper_util::{
    client::proxy::matcher::{Intercept, Matcher},
    rt::TokioIo,
};
use rustls::{AlertDescription, CertificateError};
use spokewire_proto::v1::HubAccess;
use spokewire_runtime::{
    body,
    net::{self, Io, Tls},
    status,
    tls::{Credentials, Handshakes, Negotiated, Profile, Roots},
};

use crate::{Options, settings::Applied, upstream::read_roots};

/// For each address, from the look-up to the end of the handshake.
const DIAL_TIMEOUT: Duration = Duration::from_secs(10);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

pub struct Dialer {
    proxies: Matcher,
    proxy_roots: Option<Roots>,
    handshakes: Handshakes,
}

pub struct Dialled {
    pub io: Tls,
    pub negotiated: Negotiated,
    pub address: String,
}

impl Dialer {
    pub fn new(options: &Options, handshakes: Handshakes) -> anyhow::Result<Self> {
        let proxy_roots = options.proxy_ca_file.as_deref().map(read_roots).transpose()?;
        Ok(Self { proxies: Matcher::from_env(), proxy_roots, handshakes })
    }

    /// Tries each of the hub's addresses in turn.
    pub async fn dial(
        &self,
        hub: &HubAccess,
        key: &Credentials,
        alpn: &[u8],
        applied: &Applied,
    ) -> anyhow::Result<Dialled> {
        let roots = Roots::from_pem(hub.ca_pem.as_bytes()).context("the hub's CA")?;
        let mut failures = Vec::new();
        for address in &hub.addresses {
            let attempt =
                tokio::time::timeout(DIAL_TIMEOUT, self.dial_one(address, &roots, key, alpn, applied));
            match attempt.await.context("no answer in time").flatten() {
                Ok(dialled) => return Ok(dialled),
                Err(error) => failures.push(format!("{address}: {}", status::chain(error.as_ref()))),
            }
        }
        Err(anyhow!("could not reach the hub at {}", failures.join("; at ")))
    }

    /// No profile may lock a spoke out, so this falls back to looser ones. The tunnel then carries only
    /// settings and status until it conforms.
    async fn dial_one(
        &self,
        address: &str,
        roots: &Roots,
        key: &Credentials,
        alpn: &[u8],
        applied: &Applied,
    ) -> anyhow::Result<Dialled> {
        let uri: Uri = format!("https://{address}").parse().context("that is not HOST:PORT")?;
        let name = net::server_name(uri.host().unwrap_or_default()).map_err(anyhow::Error::from_boxed)?;
        let wanted = [Some(&applied.profile), applied.local_profile.as_ref(), Some(&Profile::any_tls13())]
            .map(|profile| profile.map(Profile::tls13_only));
        let mut profiles: Vec<_> = wanted.into_iter().flatten().collect();
        profiles.dedup();
        for profile in profiles {
            let config = profile.client_config(roots, Some(key), &[alpn])?;
            let io = Tls::connect(self.connect(&uri).await?, name.clone(), config).await;
            let negotiated = io.as_ref().ok().and_then(Tls::negotiated);
            self.handshakes.record("tunnel", negotiated);
            match (io, negotiated) {
                (Ok(io), Some(negotiated)) if io.alpn() == Some(alpn) => {
                    return Ok(Dialled { io, negotiated, address: address.to_owned() });
                }
                (Ok(_), _) => anyhow::bail!(NOT_THE_TUNNEL_PORT),
                (Err(error), _) if shares_no_algorithm(&error) => continue,
                (Err(error), _) => return Err(explain(error)),
            }
        }
        Err(anyhow!("it refused every TLS 1.3 suite and group"))
    }

    async fn connect(&self, uri: &Uri) -> anyhow::Result<Box<dyn Io>> {
        let Some(proxy) = self.proxies.intercept(uri) else {
            return Ok(Box::new(
                net::dial(uri.clone(), CONNECT_TIMEOUT).await.map_err(anyhow::Error::from_boxed)?,
            ));
        };
        // The matcher has taken any credentials out of the proxy's URI.
        self.through(&proxy, uri).await.with_context(|| format!("through the proxy {}", proxy.uri()))
    }

    async fn through(&self, proxy: &Intercept, hub: &Uri) -> anyhow::Result<Box<dyn Io>> {
        let socket =
            net::dial(proxy.uri().clone(), CONNECT_TIMEOUT).await.map_err(anyhow::Error::from_boxed)?;
        let io: Box<dyn Io> = match proxy.uri().scheme_str() {
            Some("http") => Box::new(socket),
            Some("https") => Box::new(self.secure(socket, proxy.uri()).await?),
            _ => anyhow::bail!("only http:// and https:// proxies work"),
        };
        let authority = hub.authority().context("no host")?.as_str();
        let mut request = Request::connect(authority).header(header::HOST, authority).body(body::empty())?;
        request
            .headers_mut()
            .extend(proxy.basic_auth().map(|value| (header::PROXY_AUTHORIZATION, value.clone())));
        let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(io)).await?;
        tokio::spawn(connection.with_upgrades());
        let response = sender.send_request(request).await?;
        anyhow::ensure!(response.status().is_success(), "it answered {}", response.status());
        Ok(Box::new(TokioIo::new(hyper::upgrade::on(response).await?)))
    }

    /// TLS to a middlebox, around the tunnel's own. No profile governs it, since one could lock the spoke out.
    async fn secure(&self, io: impl Io, uri: &Uri) -> anyhow::Result<Tls> {
        let system = Roots::from_der(rustls_native_certs::load_native_certs().certs);
        let roots = self.proxy_roots.as_ref().map_or(system.clone(), |own| own.merged(&system));
        let name = net::server_name(uri.host().unwrap_or_default()).map_err(anyhow::Error::from_boxed)?;
        let config = Profile::default().client_config(&roots, None, &[b"http/1.1"])?;
        Tls::connect(io, name, config)
            .await
            .context("its TLS handshake failed (--proxy-ca-file adds a private CA)")
    }
}

const NOT_THE_TUNNEL_PORT: &str = "that is not the tunnel port of a Spokewire hub";

fn tls_error(error: &io::Error) -> Option<&rustls::Error> {
    error.get_ref()?.downcast_ref()
}

fn shares_no_algorithm(error: &io::Error) -> bool {
    use AlertDescription::{HandshakeFailure, InsufficientSecurity};
    matches!(tls_error(error), Some(rustls::Error::AlertReceived(HandshakeFailure | InsufficientSecurity)))
}

fn explain(error: io::Error) -> anyhow::Error {
    use CertificateError::{BadSignature, UnknownIssuer};
    match tls_error(&error) {
        Some(rustls::Error::InvalidCertificate(UnknownIssuer | BadSignature)) => anyhow!(
            "its certificate is not signed by the hub's CA that came with the join token: \
             the token is from another hub, or something on the way terminates TLS"
        ),
        Some(
            rustls::Error::AlertReceived(AlertDescription::NoApplicationProtocol)
            | rustls::Error::InvalidMessage(_),
        ) => {
            anyhow!(NOT_THE_TUNNEL_PORT)
        }
        _ => anyhow::Error::new(error).context("the TLS handshake failed"),
    }
}
