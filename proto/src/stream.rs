//! How a proxied request travels: as one HTTP/2 stream, with no framing around its bodies.
//!
//! The method, path and query are the caller's, byte for byte. The authority says what kind of stream
//! it is, and headers that start with `spokewire-` say the rest. Both bodies stream at once and end
//! apart, so a stream can also carry an upgraded connection or raw TCP, with half-close.

use std::{fmt, str::FromStr};

use base64::{Engine, prelude::BASE64_STANDARD_NO_PAD};
use http::{
    HeaderName, HeaderValue, Uri,
    uri::{Authority, PathAndQuery, Scheme},
};
use prost::Message;

use crate::v1::Caller;

/// The hub drops every header with this prefix that it did not set itself.
pub const HEADER_PREFIX: &str = "spokewire-";
/// A [`Caller`]. Absent when the request carries one of the spoke's own tokens.
pub const CALLER: HeaderName = HeaderName::from_static("spokewire-caller");
/// A [`ServiceTarget`]. Absent when the stream is for the spoke's API server.
pub const SERVICE: HeaderName = HeaderName::from_static("spokewire-service");
/// Stands for `Upgrade`, which HTTP/2 forbids. On a response of 200 it stands for a 101.
pub const UPGRADE: HeaderName = HeaderName::from_static("spokewire-upgrade");
/// Between replicas: the spoke that the stream is for.
pub const SPOKE: HeaderName = HeaderName::from_static("spokewire-spoke");
/// Between replicas, on a response: the request was not passed to the spoke.
pub const UNSENT: HeaderName = HeaderName::from_static("spokewire-unsent");

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    /// An HTTP request.
    Http,
    /// A TCP connection. A response of 200 says that it is open.
    Tcp,
    /// A gRPC call to the other end itself.
    Control,
}

impl Kind {
    fn authority(self) -> &'static str {
        match self {
            Self::Http => "http",
            Self::Tcp => "tcp",
            Self::Control => "control",
        }
    }

    pub fn of(uri: &Uri) -> Option<Self> {
        let authority = uri.authority()?.as_str();
        [Self::Http, Self::Tcp, Self::Control].into_iter().find(|kind| kind.authority() == authority)
    }

    pub fn uri(self, path: PathAndQuery) -> Uri {
        let mut parts = http::uri::Parts::default();
        parts.scheme = Some(Scheme::HTTPS);
        parts.authority = Some(Authority::from_static(self.authority()));
        parts.path_and_query = Some(path);
        Uri::from_parts(parts).expect("all three parts are present")
    }
}

impl Caller {
    pub fn header(user: &str, groups: &[String]) -> HeaderValue {
        let bytes = Self { user: user.to_owned(), groups: groups.to_vec() }.encode_to_vec();
        HeaderValue::try_from(BASE64_STANDARD_NO_PAD.encode(bytes)).expect("base64 is ASCII")
    }

    pub fn from_header(value: &HeaderValue) -> Option<Self> {
        Self::decode(BASE64_STANDARD_NO_PAD.decode(value).ok()?.as_slice()).ok()
    }
}

/// A Service, written `NAMESPACE/NAME`, `NAMESPACE/NAME:PORT` or `NAMESPACE/SCHEME:NAME:[PORT]`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ServiceTarget {
    pub namespace: String,
    pub name: String,
    /// A number or a name.
    pub port: Option<String>,
    pub tls: bool,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum InvalidService {
    #[error("a Service is written NAME, NAME:PORT or SCHEME:NAME:[PORT]")]
    Form,
    #[error("a Service's scheme is http or https")]
    Scheme,
    #[error("a Service's namespace, name and port may hold only lower-case letters, digits and \"-\"")]
    Name,
}

impl ServiceTarget {
    pub fn new(namespace: &str, service: &str) -> Result<Self, InvalidService> {
        let (scheme, name, port) = match *service.splitn(4, ':').collect::<Vec<_>>() {
            [name] => ("", name, ""),
            [name, port] => ("", name, port),
            [scheme, name, port] => (scheme, name, port),
            _ => return Err(InvalidService::Form),
        };
        let tls = match scheme {
            "" | "https" => true,
            "http" => false,
            _ => return Err(InvalidService::Scheme),
        };
        if !(is_dns_label(namespace) && is_dns_label(name) && (port.is_empty() || is_dns_label(port))) {
            return Err(InvalidService::Name);
        }
        let port = (!port.is_empty()).then(|| port.to_owned());
        Ok(Self { namespace: namespace.to_owned(), name: name.to_owned(), port, tls })
    }

    pub fn scheme(&self) -> &'static str {
        if self.tls { "https" } else { "http" }
    }
}

impl FromStr for ServiceTarget {
    type Err = InvalidService;

    fn from_str(text: &str) -> Result<Self, InvalidService> {
        let (namespace, service) = text.split_once('/').ok_or(InvalidService::Form)?;
        Self::new(namespace, service)
    }
}

impl fmt::Display for ServiceTarget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let port = self.port.as_deref().unwrap_or_default();
        write!(f, "{}/{}:{}:{port}", self.namespace, self.scheme(), self.name)
    }
}

/// Whether `name` is an RFC 1123 label, as the name of a Spoke, a namespace or a Service must be.
pub fn is_dns_label(name: &str) -> bool {
    (1..=63).contains(&name.len())
        && name.bytes().all(|b| b.is_ascii_lowercase() || b.is_ascii_digit() || b == b'-')
        && !name.starts_with('-')
        && !name.ends_with('-')
}
