//! Sees from outside which handshakes a port accepts.

use std::net::SocketAddr;

use anyhow::{Result, bail, ensure};
use serde_json::json;
use spokewire_runtime::tls::Roots;
use spokewire_tests::*;
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

/// A client that offers one thing, in OpenSSL's names.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Client {
    Tls11,
    Tls12(&'static str),
    Tls13(&'static str),
    /// With TLS 1.3.
    Group(&'static str),
    /// X25519MLKEM768, from rustls, since OpenSSL has it only from 3.5 on.
    PostQuantum,
}

/// One that Intermediate accepts and Modern refuses.
pub const OLD_CLIENT: Client = Client::Tls12("ECDHE-ECDSA-AES128-GCM-SHA256");

pub fn s_client(address: SocketAddr, args: &str) -> Run {
    Run::new("openssl", &format!("s_client -connect {address} -no-CAfile -no-CApath -no-CAstore {args}"))
}

impl Client {
    /// Whether the server agreed. A refusal counts only if it is a TLS alert.
    pub async fn is_accepted(self, address: SocketAddr) -> Result<bool> {
        let (args, agreement) = match self {
            Self::Tls11 => ("-tls1_1 -cipher ALL:@SECLEVEL=0".to_owned(), "Server certificate".to_owned()),
            Self::Tls12(suite) => (format!("-tls1_2 -cipher {suite}"), format!("Cipher is {suite}")),
            Self::Tls13(suite) => (format!("-tls1_3 -ciphersuites {suite}"), format!("Cipher is {suite}")),
            Self::Group(group) => (format!("-tls1_3 -groups {group}"), "Cipher is TLS_".to_owned()),
            Self::PostQuantum => return post_quantum(address).await,
        };
        // A port that wants a client certificate sends an alert too, but only after it has agreed.
        let output = s_client(address, &args).output().await;
        let agreed = output.stdout.contains(&agreement);
        ensure!(
            agreed || output.stderr.contains("SSL alert number"),
            "{self:?} at {address}: {}",
            output.stderr
        );
        Ok(agreed)
    }

    pub async fn is_soon(self, accepted: bool, address: SocketAddr) {
        eventually(&format!("{self:?} at {address} is accepted: {accepted}"), async || {
            ensure!(self.is_accepted(address).await? == accepted, "not yet");
            Ok(())
        })
        .await;
    }
}

/// The client trusts nobody. It can read the certificate that it rejects only if the key exchange worked.
async fn post_quantum(address: SocketAddr) -> Result<bool> {
    let profile = super::profile(&json!({"groups": "X25519MLKEM768"}));
    let connector = TlsConnector::from(profile.client_config(&Roots::default(), None, &[])?);
    let Err(error) = connector.connect("localhost".try_into()?, TcpStream::connect(address).await?).await
    else {
        bail!("a client with no roots trusted {address}");
    };
    match error.get_ref().and_then(|cause| cause.downcast_ref()) {
        Some(rustls::Error::InvalidCertificate(_)) => Ok(true),
        Some(rustls::Error::AlertReceived(_)) => Ok(false),
        _ => Err(error.into()),
    }
}

#[derive(Clone, Copy, Debug)]
pub struct TlsPort {
    pub name: &'static str,
    pub address: SocketAddr,
    pub always_tls13: bool,
}

/// Every TLS port of the first manager and replica, and of the agent. Konnectivity must be on.
pub fn ports(hub: &Hub, spoke: &TestSpoke) -> [TlsPort; 7] {
    let replica = hub.replica(0);
    [
        ("gateway", replica.ports.gateway.address),
        ("konnectivity", replica.ports.konnectivity.address),
        ("tunnel", replica.ports.tunnel.address),
        ("peer", replica.ports.peer.address),
        ("proxy-server metrics", replica.metrics.address),
        ("manager metrics", hub.manager(0).metrics.address),
        ("agent metrics", spoke.agent.metrics.address),
    ]
    .map(|(name, address)| TlsPort { name, address, always_tls13: ["tunnel", "peer"].contains(&name) })
}
