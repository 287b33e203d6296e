//! The two ports that are exposed, and addresses for them.

use std::fmt;

use serde::{Deserialize, Serialize};
use spokewire_api::{
    configuration::{ConfigurationSpec, Exposure},
    names::{GATEWAY_PORT, GATEWAY_SERVICE, TUNNEL_PORT, TUNNEL_SERVICE},
};

pub const HTTPS_PORT: u16 = 443;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Port {
    Tunnel,
    Gateway,
}

impl Port {
    pub const ALL: [Self; 2] = [Self::Tunnel, Self::Gateway];

    /// Of the field in the spec, and of the port on the container and the Service.
    pub fn name(self) -> &'static str {
        self.pick("tunnel", "gateway")
    }

    pub fn number(self) -> u16 {
        self.pick(TUNNEL_PORT, GATEWAY_PORT)
    }

    pub fn service(self) -> &'static str {
        self.pick(TUNNEL_SERVICE, GATEWAY_SERVICE)
    }

    pub fn exposure(self, spec: &ConfigurationSpec) -> &Exposure {
        self.pick(&spec.tunnel.exposure, &spec.gateway.exposure)
    }

    fn pick<T>(self, tunnel: T, gateway: T) -> T {
        if self == Self::Tunnel { tunnel } else { gateway }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Address {
    /// A DNS name in lower case, or an IP address without brackets.
    pub host: String,
    pub port: u16,
}

impl Address {
    pub fn new(host: &str, port: u16) -> Self {
        Self { host: host.trim_matches(['[', ']']).trim_end_matches('.').to_lowercase(), port }
    }

    /// The host and the port, if any, of an address that the API server has validated.
    pub fn split(text: &str) -> (&str, Option<u16>) {
        let with_port = text.rsplit_once(':').and_then(|(host, port)| Some((host, Some(port.parse().ok()?))));
        with_port.unwrap_or((text, None))
    }

    /// The address in the spec, split.
    pub fn given(exposure: &Exposure) -> Option<(&str, Option<u16>)> {
        exposure.address.as_deref().filter(|address| !address.is_empty()).map(Self::split)
    }

    pub fn is_named(&self) -> bool {
        self.host.parse::<std::net::IpAddr>().is_err()
    }

    pub fn url(&self) -> String {
        let url = format!("https://{self}");
        url.strip_suffix(&format!(":{HTTPS_PORT}")).unwrap_or(&url).to_owned()
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { host, port } = self;
        if host.contains(':') { write!(f, "[{host}]:{port}") } else { write!(f, "{host}:{port}") }
    }
}

/// The name by which pods in any namespace reach a Service, whatever the cluster's domain.
pub fn service_host(service: &str, namespace: &str) -> String {
    format!("{service}.{namespace}.svc")
}

/// Every usual way to name a Service.
pub fn service_names(service: &str, namespace: &str) -> [String; 4] {
    let host = service_host(service, namespace);
    [service.to_owned(), format!("{service}.{namespace}"), format!("{host}.cluster.local"), host]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_each_form_that_the_schema_allows() {
        for (text, url) in [
            ("Hub.Example", "https://hub.example:9092"),
            ("hub.example:443", "https://hub.example"),
            ("192.0.2.1:8443", "https://192.0.2.1:8443"),
            ("[2001:DB8::1]", "https://[2001:db8::1]:9092"),
            ("[2001:db8::443]:443", "https://[2001:db8::443]"),
        ] {
            let (host, port) = Address::split(text);
            assert_eq!(Address::new(host, port.unwrap_or(9092)).url(), url);
        }
    }
}
