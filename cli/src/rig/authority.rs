use std::path::Path;

use anyhow::Result;
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DistinguishedName, DnType,
    ExtendedKeyUsagePurpose::{ClientAuth, ServerAuth},
    IsCa, KeyPair, KeyUsagePurpose,
};

use super::write_private;

/// A throwaway certificate authority.
pub struct Authority(CertifiedIssuer<'static, KeyPair>);

/// A certificate and its key, in PEM.
#[derive(Clone)]
pub struct Credential {
    pub certificate: String,
    pub key: String,
}

impl Authority {
    pub fn new(name: &str) -> Result<Self> {
        let mut params = params(&format!("{name} CA"), &[])?;
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.key_usages.push(KeyUsagePurpose::KeyCertSign);
        Ok(Self(CertifiedIssuer::self_signed(params, new_key()?)?))
    }

    pub fn pem(&self) -> String {
        self.0.pem()
    }

    /// Valid for loopback and `hosts`, and as a client too.
    pub fn server(&self, hosts: &[&str]) -> Result<Credential> {
        let mut params = params("localhost", &[&["localhost", "127.0.0.1"], hosts].concat())?;
        params.extended_key_usages = vec![ServerAuth, ClientAuth];
        self.sign(params)
    }

    /// Names a Kubernetes user, and a group of theirs.
    pub fn client(&self, user: &str, group: &str) -> Result<Credential> {
        let mut params = params(user, &[])?;
        params.distinguished_name.push(DnType::OrganizationName, group);
        params.extended_key_usages = vec![ClientAuth];
        self.sign(params)
    }

    fn sign(&self, mut params: CertificateParams) -> Result<Credential> {
        params.use_authority_key_identifier_extension = true;
        let key = new_key()?;
        Ok(Credential { certificate: params.signed_by(&key, &self.0)?.pem(), key: key.serialize_pem() })
    }
}

/// rcgen's own default is P-384, which is several times slower.
pub fn new_key() -> Result<KeyPair> {
    Ok(KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?)
}

fn params(common_name: &str, hosts: &[&str]) -> Result<CertificateParams> {
    let mut params = CertificateParams::new(hosts.iter().map(ToString::to_string).collect::<Vec<_>>())?;
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, common_name);
    params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
    Ok(params)
}

impl Credential {
    /// Writes `STEM.crt` and `STEM.key`, and returns their paths.
    pub fn write(&self, stem: &Path) -> Result<(String, String)> {
        Ok((
            write_private(&stem.with_added_extension("crt"), &self.certificate)?,
            write_private(&stem.with_added_extension("key"), &self.key)?,
        ))
    }
}
