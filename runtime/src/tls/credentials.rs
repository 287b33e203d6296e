//! A certificate chain with its key.

use std::{fmt, sync::Arc, time::SystemTime};

use k8s_openapi::api::core::v1::Secret;
use rcgen::{CertificateParams, DnType, KeyPair};
use rustls::{
    InconsistentKeys,
    crypto::aws_lc_rs,
    pki_types::{CertificateDer, PrivateKeyDer, PrivatePkcs8KeyDer, pem::PemObject},
    sign::CertifiedKey,
};

use super::{Error, secret_entry, x509};

/// What one side presents. A server may hold a second chain, for handshakes that only RSA can sign.
#[derive(Clone)]
pub struct Credentials {
    pub(super) primary: Arc<CertifiedKey>,
    pub(super) rsa: Option<Arc<CertifiedKey>>,
    fingerprint: String,
    expires: SystemTime,
}

impl Credentials {
    /// The chain starts with the key's own certificate.
    pub fn from_pem(chain: impl AsRef<[u8]>, key: impl AsRef<[u8]>) -> Result<Self, Error> {
        Self::new(load(chain.as_ref(), key.as_ref())?, None)
    }

    /// From `tls.crt` and `tls.key`, with `rsa.crt` and `rsa.key` if they are there.
    pub fn from_secret(secret: &Secret) -> Result<Self, Error> {
        let primary = load(secret_entry(secret, "tls.crt")?, secret_entry(secret, "tls.key")?)?;
        let rsa =
            secret_entry(secret, "rsa.crt").ok().map(|chain| load(chain, secret_entry(secret, "rsa.key")?));
        Self::new(primary, rsa.transpose()?)
    }

    /// New ECDSA and RSA keys for a server with these DNS names or addresses. Takes about 100 ms.
    pub fn self_signed(names: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Self, Error> {
        let names: Vec<String> = names.into_iter().map(|name| name.as_ref().to_owned()).collect();
        let rsa = self_sign(&KeyPair::generate_for(&rcgen::PKCS_RSA_SHA256)?, names.clone())?;
        Self::new(self_sign(&KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?, names)?, Some(rsa))
    }

    /// A certificate that only carries the key, for a server that knows its clients by their keys.
    pub fn from_key_pem(key: impl AsRef<[u8]>) -> Result<Self, Error> {
        Self::new(self_sign(&KeyPair::try_from(&private_key(key.as_ref())?)?, Vec::new())?, None)
    }

    fn new(primary: CertifiedKey, rsa: Option<CertifiedKey>) -> Result<Self, Error> {
        let expiry =
            |chain: &CertifiedKey| x509::parse(chain.end_entity_cert()?).map(|leaf| x509::not_after(&leaf));
        Ok(Self {
            fingerprint: x509::key_fingerprint(primary.end_entity_cert()?)?,
            expires: expiry(&primary)?.min(expiry(rsa.as_ref().unwrap_or(&primary))?),
            primary: Arc::new(primary),
            rsa: rsa.map(Arc::new),
        })
    }

    /// When the first of its own certificates expires.
    pub fn expires(&self) -> SystemTime {
        self.expires
    }

    /// Of the primary key, as [`key_fingerprint`](super::key_fingerprint) gives it.
    pub fn fingerprint(&self) -> String {
        self.fingerprint.clone()
    }

    /// The primary chain.
    pub fn chain(&self) -> &[CertificateDer<'static>] {
        &self.primary.cert
    }

    pub(super) fn chains(&self) -> impl Iterator<Item = &Arc<CertifiedKey>> {
        std::iter::once(&self.primary).chain(&self.rsa)
    }
}

impl PartialEq for Credentials {
    fn eq(&self, other: &Self) -> bool {
        self.chains().map(|chain| &chain.cert).eq(other.chains().map(|chain| &chain.cert))
    }
}

impl Eq for Credentials {}

impl fmt::Debug for Credentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Credentials").field("fingerprint", &self.fingerprint).finish_non_exhaustive()
    }
}

fn private_key(pem: &[u8]) -> Result<PrivateKeyDer<'static>, Error> {
    // The parser's own errors can quote the key.
    PrivateKeyDer::from_pem_slice(x509::without_byte_order_mark(pem)).map_err(|_| Error::NoKey)
}

fn load(chain: &[u8], key: &[u8]) -> Result<CertifiedKey, Error> {
    certify(x509::from_pem(chain)?, private_key(key)?)
}

fn self_sign(key: &KeyPair, names: Vec<String>) -> Result<CertifiedKey, Error> {
    let mut params = CertificateParams::new(names)?;
    params.distinguished_name.push(DnType::CommonName, "spokewire");
    let certificate = params.self_signed(key)?.der().clone();
    certify(vec![certificate], PrivatePkcs8KeyDer::from(key.serialize_der()).into())
}

fn certify(chain: Vec<CertificateDer<'static>>, key: PrivateKeyDer<'static>) -> Result<CertifiedKey, Error> {
    CertifiedKey::from_der(chain, key, &aws_lc_rs::default_provider()).map_err(|error| match error {
        rustls::Error::InconsistentKeys(InconsistentKeys::KeyMismatch) => Error::KeyMismatch,
        other => other.into(),
    })
}
