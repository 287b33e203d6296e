//! Certificates from cert-manager or from a user's Secret.
//!
//! Each is checked and copied to the Secret that the servers read, so a bad one never reaches them.

use std::net::IpAddr;

use anyhow::{Context, ensure};
use kube::ResourceExt;
use serde_json::json;
use spokewire_api::{
    configuration::{CertificateSource, ConfigurationSpec, IssuerRef},
    names::{GATEWAY_TLS_SECRET, METRICS_TLS_SECRET},
};
use spokewire_runtime::tls::Roots;
use x509_parser::{extensions::GeneralName, pem::Pem};

use super::{Plan, address::service_host, missing_api, monitors::METRICS_SERVICES};
use crate::{
    hub::{
        inputs::Inputs,
        objects::{Desired, Kind, objection, secret_data},
        record::Record,
    },
    pki::{Data, entry, expiry},
    verdict::Verdict,
};

/// On a copy: the Secret that it came from.
const SOURCE_ANNOTATION: &str = "spokewire.io/copied-from";

/// A certificate whose source can be chosen.
#[derive(Clone, Copy, PartialEq)]
pub enum Slot {
    Gateway,
    Metrics,
}

impl Slot {
    fn name(self) -> &'static str {
        if self == Self::Gateway { "gateway" } else { "metrics" }
    }

    pub fn secret(self) -> &'static str {
        if self == Self::Gateway { GATEWAY_TLS_SECRET } else { METRICS_TLS_SECRET }
    }

    fn source(self, spec: &ConfigurationSpec) -> Option<&CertificateSource> {
        if self == Self::Gateway { &spec.certificates.gateway } else { &spec.certificates.metrics }.as_ref()
    }

    fn source_secret(self, source: &CertificateSource) -> String {
        source.secret_name.clone().unwrap_or_else(|| format!("spokewire-{}-issued", self.name()))
    }

    /// The names that clients use. A public issuer would refuse the others that the built-in CA adds.
    pub fn names(self, inputs: &Inputs, record: &Record) -> Vec<String> {
        if self == Self::Metrics {
            return METRICS_SERVICES.map(|service| service_host(service, &inputs.namespace)).into();
        }
        let wildcard = inputs.spec.gateway.settings.domain.as_ref().map(|domain| format!("*.{domain}"));
        record.notes.gateway.iter().map(|address| address.host.clone()).chain(wildcard).collect()
    }
}

/// The Secrets that the spec takes certificates from.
pub fn source_secrets(spec: &ConfigurationSpec) -> impl Iterator<Item = String> {
    [Slot::Gateway, Slot::Metrics].into_iter().filter_map(|slot| Some(slot.source_secret(slot.source(spec)?)))
}

/// What a client must know to verify a certificate.
#[derive(Default)]
pub struct Served {
    /// PEM. `None` if the system's roots are meant to verify it.
    pub roots: Option<String>,
    /// Its DNS names and IP addresses.
    pub names: Vec<String>,
}

impl Served {
    pub fn of(data: &Data) -> Self {
        let names = data.get("tls.crt").and_then(|chain| names(chain)).unwrap_or_default();
        Self { roots: data.get("ca.crt").cloned(), names }
    }

    pub fn covers(&self, host: &str) -> bool {
        let wildcard = host.split_once('.').map(|(_, parent)| format!("*.{parent}"));
        self.names.iter().any(|name| name == host || Some(name) == wildcard.as_ref())
    }
}

fn names(chain: &str) -> Option<Vec<String>> {
    let pem = Pem::iter_from_buffer(chain.as_bytes()).flatten().find(|pem| pem.label == "CERTIFICATE")?;
    let certificate = pem.parse_x509().ok()?;
    let name = |name: &GeneralName| match *name {
        GeneralName::DNSName(name) => Some(name.to_lowercase()),
        GeneralName::IPAddress(bytes) => {
            let v4 = <[u8; 4]>::try_from(bytes).map(IpAddr::from);
            Some(v4.or_else(|_| <[u8; 16]>::try_from(bytes).map(IpAddr::from)).ok()?.to_string())
        }
        _ => None,
    };
    Some(certificate.subject_alternative_name().ok()??.value.general_names.iter().filter_map(name).collect())
}

/// Plans the copy, or keeps the last good one. `None` if the built-in CA must serve.
pub fn plan(inputs: &Inputs, slot: Slot, plan: &mut Plan, problems: &mut Vec<Verdict>) -> Option<Served> {
    let copy = inputs.live(Kind::Secret, slot.secret());
    let last_good = copy.and_then(|copy| {
        Some((copy.annotations().get(SOURCE_ANNOTATION)?.clone(), usable(inputs, slot.secret()).ok()?))
    });
    let names = slot.names(inputs, &plan.record);
    let field = format!("spec.certificates.{}", slot.name());
    let (origin, data) = match slot.source(&inputs.spec) {
        // Between an uninstall and the next install, nothing says that the source has changed.
        None => last_good.filter(|_| inputs.configuration.is_none())?,
        Some(source) => {
            let secret = slot.source_secret(source);
            if let Some(issuer) = &source.issuer_ref {
                problems.extend(missing_api(inputs, Kind::Certificate, &format!("{field}.issuerRef")));
                problems.extend(refusal(inputs, &secret));
                plan.objects.extend((!names.is_empty()).then(|| certificate(&secret, issuer, &names)));
            }
            match usable(inputs, &secret) {
                Ok(data) => (secret, data),
                Err(error) => {
                    let fallback =
                        if last_good.is_some() { "the last good certificate" } else { "the built-in CA" };
                    let message = format!(
                        "the Secret {secret} for {field} cannot be used, so {fallback} serves: {error:#}"
                    );
                    problems.push(Verdict::no("SourceUnusable", message));
                    last_good?
                }
            }
        }
    };
    let served = Served::of(&data);
    if let Some(name) = names.iter().find(|name| slot == Slot::Gateway && !served.covers(name)) {
        let message = format!(
            "the certificate in the Secret {origin} is for {}, and not for {name}",
            served.names.join(", ")
        );
        problems.push(Verdict::no("NameNotCovered", message));
    }
    plan.objects.push(Desired::secret(slot.secret(), data, json!({SOURCE_ANNOTATION: origin})));
    Some(served)
}

fn usable(inputs: &Inputs, secret: &str) -> anyhow::Result<Data> {
    let mut data = secret_data(inputs.live(Kind::Secret, secret).context("it does not exist")?);
    data.retain(|key, text| {
        matches!(key.as_str(), "tls.crt" | "tls.key" | "ca.crt") && !text.trim().is_empty()
    });
    let expires = expiry(entry(&data, "tls.crt")?, entry(&data, "tls.key")?)?;
    ensure!(inputs.now < expires, "its certificate expired at {expires}");
    if let Some(roots) = data.get_mut("ca.crt") {
        Roots::from_pem(roots.as_bytes()).context("its ca.crt is unreadable")?;
        // It is shown in the status, to people who may not read Secrets.
        ensure!(!roots.contains("PRIVATE KEY"), "its ca.crt holds a private key");
    }
    Ok(data)
}

fn refusal(inputs: &Inputs, name: &str) -> Option<Verdict> {
    let cause = objection(&inputs.live(Kind::Certificate, name)?.data["status"], "Ready")?;
    Some(Verdict::no("CertificateNotReady", format!("cert-manager says of the Certificate {name}: {cause}")))
}

fn certificate(secret: &str, issuer: &IssuerRef, names: &[String]) -> Desired {
    let of_kind = |is_ip: bool| {
        let names = Vec::from_iter(names.iter().filter(|name| name.parse::<IpAddr>().is_ok() == is_ip));
        (!names.is_empty()).then_some(names)
    };
    let spec = json!({
        "secretName": secret,
        "issuerRef": issuer,
        "dnsNames": of_kind(false),
        "ipAddresses": of_kind(true),
        // There is only one key, and RSA is what profiles with few suites of TLS 1.2 usually name.
        "privateKey": {"algorithm": "RSA", "size": 2048, "rotationPolicy": "Always"},
        "usages": ["digital signature", "key encipherment", "server auth"],
    });
    Desired::new(Kind::Certificate, secret, json!({"spec": spec}))
}
