//! Client certificates of X.509 version 1, which `openssl x509 -req` made until OpenSSL 3.2. Many
//! Kubernetes users have one and API servers accept it, but webpki does not.

use rustls::{
    CertificateError,
    pki_types::{CertificateDer, SubjectPublicKeyInfoDer},
};
use x509_parser::{
    certificate::X509Certificate,
    oid_registry::{OID_PKCS1_SHA1WITHRSA, OID_SHA1_WITH_RSA},
    x509::X509Version,
};

use super::x509;

pub(super) struct Version1<'a>(X509Certificate<'a>);

impl<'a> Version1<'a> {
    pub fn parse(certificate: &'a CertificateDer<'_>) -> Option<Self> {
        let parsed = x509::parse(certificate).ok()?;
        (parsed.version() == X509Version::V1 && parsed.extensions().is_empty()).then_some(Self(parsed))
    }

    pub fn key(&self) -> SubjectPublicKeyInfoDer<'_> {
        self.0.public_key().raw.into()
    }

    /// A root must have signed it directly. With no extensions, there is nothing else to check.
    pub fn verify(&self, roots: &[CertificateDer<'_>]) -> Result<(), CertificateError> {
        let own = &self.0;
        if [OID_PKCS1_SHA1WITHRSA, OID_SHA1_WITH_RSA].contains(&own.signature_algorithm.algorithm) {
            return Err(CertificateError::BadSignature);
        }
        let is_issuer = |root: X509Certificate| {
            root.subject() == own.issuer() && own.verify_signature(Some(root.public_key())).is_ok()
        };
        if !roots.iter().filter_map(|root| x509::parse(root).ok()).any(is_issuer) {
            return Err(CertificateError::UnknownIssuer);
        }
        if own.validity().is_valid() { Ok(()) } else { Err(CertificateError::Expired) }
    }
}
