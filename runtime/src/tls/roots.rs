//! The certificates that one side trusts.

use std::{fmt, sync::Arc, time::SystemTime};

use k8s_openapi::api::core::v1::Secret;
use rustls::{
    RootCertStore,
    crypto::aws_lc_rs,
    pki_types::{CertificateDer, UnixTime},
    server::{WebPkiClientVerifier, danger::ClientCertVerifier},
};

use super::{Error, secret_entry, version1::Version1, x509};

#[derive(Clone)]
pub struct Roots {
    certificates: Arc<[CertificateDer<'static>]>,
    store: Arc<RootCertStore>,
}

impl Roots {
    /// Fails unless there is a certificate, and each can be read.
    pub fn from_pem(pem: &[u8]) -> Result<Self, Error> {
        let certificates = x509::from_pem(pem)?;
        let mut store = RootCertStore::empty();
        for certificate in &certificates {
            store.add(certificate.clone()).map_err(|error| Error::Certificate(error.to_string()))?;
        }
        Ok(Self { certificates: certificates.into(), store: Arc::new(store) })
    }

    /// Skips what cannot be read, as some of a system's roots may be.
    pub fn from_der(certificates: impl IntoIterator<Item = impl Into<CertificateDer<'static>>>) -> Self {
        let mut store = RootCertStore::empty();
        let mut kept: Vec<CertificateDer<'static>> = Vec::new();
        for certificate in certificates.into_iter().map(Into::into) {
            if !kept.contains(&certificate) && store.add(certificate.clone()).is_ok() {
                kept.push(certificate);
            }
        }
        Self { certificates: kept.into(), store: Arc::new(store) }
    }

    /// From `ca.crt`.
    pub fn from_secret(secret: &Secret) -> Result<Self, Error> {
        Self::from_pem(secret_entry(secret, "ca.crt")?)
    }

    pub fn merged(&self, other: &Self) -> Self {
        Self::from_der(self.certificates.iter().chain(other.certificates.iter()).cloned())
    }

    pub fn store(&self) -> Arc<RootCertStore> {
        self.store.clone()
    }

    /// When the last of them expires.
    pub fn expires(&self) -> Option<SystemTime> {
        self.certificates.iter().filter_map(|root| Some(x509::not_after(&x509::parse(root).ok()?))).max()
    }

    pub fn is_empty(&self) -> bool {
        self.certificates.is_empty()
    }

    /// Whether one of the roots signs this client's chain, which starts with its own certificate.
    pub fn verify_client(&self, chain: &[CertificateDer<'_>]) -> Result<(), Error> {
        let (own, intermediates) = chain.split_first().ok_or(rustls::Error::NoCertificatesPresented)?;
        if let Some(own) = Version1::parse(own) {
            return Ok(own.verify(&self.certificates).map_err(rustls::Error::from)?);
        }
        self.client_verifier()?.verify_client_cert(own, intermediates, UnixTime::now())?;
        Ok(())
    }

    pub(super) fn client_verifier(&self) -> Result<Arc<dyn ClientCertVerifier>, Error> {
        WebPkiClientVerifier::builder_with_provider(self.store(), Arc::new(aws_lc_rs::default_provider()))
            .build()
            .map_err(|_| Error::NoCertificate)
    }

    pub(super) fn contains(&self, certificate: &CertificateDer<'_>) -> bool {
        self.certificates.iter().any(|root| root.as_ref() == certificate.as_ref())
    }
}

/// Trusts nothing.
impl Default for Roots {
    fn default() -> Self {
        Self { certificates: Arc::new([]), store: Arc::new(RootCertStore::empty()) }
    }
}

impl PartialEq for Roots {
    fn eq(&self, other: &Self) -> bool {
        self.certificates == other.certificates
    }
}

impl Eq for Roots {}

impl fmt::Debug for Roots {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Roots({})", self.certificates.len())
    }
}
