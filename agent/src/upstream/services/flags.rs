//! The values of `--allow-service` and `--resolve`.

use std::{
    net::{IpAddr, SocketAddr},
    str::FromStr,
};

use spokewire_proto::stream::is_dns_label;

/// Part of the ceiling on what the hub may expose.
#[derive(Clone, Debug, PartialEq)]
pub enum Allowance {
    Everything,
    Namespace(String),
    Service { namespace: String, name: String },
}

impl Allowance {
    pub fn covers(&self, wanted_namespace: &str, wanted_name: &str) -> bool {
        match self {
            Self::Everything => true,
            Self::Namespace(namespace) => namespace == wanted_namespace,
            Self::Service { namespace, name } => namespace == wanted_namespace && name == wanted_name,
        }
    }
}

impl FromStr for Allowance {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.trim().split_once('/') {
            None if text.trim() == "*" => Ok(Self::Everything),
            Some((namespace, "*")) if is_dns_label(namespace) => Ok(Self::Namespace(namespace.to_owned())),
            Some((namespace, name)) if is_dns_label(namespace) && is_dns_label(name) => {
                Ok(Self::Service { namespace: namespace.to_owned(), name: name.to_owned() })
            }
            _ => Err("write NAMESPACE/NAME, NAMESPACE/* or *, in lower case and with no port"),
        }
    }
}

/// Where to dial one port of one Service.
#[derive(Clone, Debug, PartialEq)]
pub struct Override {
    host: String,
    port: u16,
    address: SocketAddr,
}

impl Override {
    pub fn address_of(&self, host: &str, port: i32) -> Option<SocketAddr> {
        (self.host == host && i32::from(self.port) == port).then_some(self.address)
    }
}

impl FromStr for Override {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parse = || {
            let (host, rest) = text.trim().split_once(':')?;
            let (port, address) = rest.split_once(':')?;
            let port = port.parse().ok()?;
            let ip_alone =
                || Some(SocketAddr::new(address.trim_matches(['[', ']']).parse::<IpAddr>().ok()?, port));
            let host = host.trim_end_matches('.').trim_end_matches(".cluster.local").to_ascii_lowercase();
            let address = address.parse().ok().or_else(ip_alone)?;
            host.ends_with(".svc").then_some(Self { host, port, address })
        };
        parse().ok_or("write SERVICE.NAMESPACE.svc:PORT:IP or SERVICE.NAMESPACE.svc:PORT:IP:PORT")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_allowance_covers_only_what_it_names() {
        let covered = |text: &str| {
            let allowance: Allowance = text.parse().unwrap();
            [("a", "web"), ("a", "db"), ("b", "web")]
                .map(|(namespace, name)| allowance.covers(namespace, name))
        };
        assert_eq!(covered("*"), [true, true, true]);
        assert_eq!(covered("a/*"), [true, true, false]);
        assert_eq!(covered(" a/web "), [true, false, false]);
        for bad in ["", "web", "*/web", "a/web:80", "a/Web"] {
            assert!(bad.parse::<Allowance>().is_err(), "{bad}");
        }
    }

    #[test]
    fn an_override_may_change_the_port() {
        let address =
            |text: &str| text.parse::<Override>().unwrap().address_of("web.a.svc", 80).unwrap().to_string();
        assert_eq!(address("web.a.svc:80:127.0.0.1"), "127.0.0.1:80");
        assert_eq!(address("web.a.svc.cluster.local:80:127.0.0.1:8080"), "127.0.0.1:8080");
        assert_eq!(address("web.a.svc:80:[::1]"), "[::1]:80");
        assert!("web.a:80:127.0.0.1".parse::<Override>().is_err());
    }
}
