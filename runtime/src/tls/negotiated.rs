//! What a client offered, and what a handshake settled on.

use std::fmt;

use rustls::{CommonState, server::ClientHello};
use spokewire_proto::v1;

use super::{
    Version,
    algorithms::{GROUPS, SUITES, Set, TLS12_GROUPS, TLS13_SUITES},
};

/// The suite and group of one connection.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Negotiated {
    pub(super) suite: Set,
    pub(super) group: Set,
}

impl Negotiated {
    /// `None` until the handshake has settled both.
    pub fn of(connection: &CommonState) -> Option<Self> {
        let suite = Set::of_suites(&[connection.negotiated_cipher_suite()?.suite()]);
        Self::new(suite, Set::of_groups(&[connection.negotiated_key_exchange_group()?.name()]))
    }

    /// Reads back the names in a report.
    pub fn from_names(cipher_suite: &str, group: &str) -> Option<Self> {
        Self::new(Set::named(&SUITES, cipher_suite), Set::named(&GROUPS, group))
    }

    fn new(suite: Set, group: Set) -> Option<Self> {
        (!suite.is_empty() && !group.is_empty()).then_some(Self { suite, group })
    }

    pub fn version(&self) -> Version {
        if self.suite.meets(TLS13_SUITES) { Version::Tls13 } else { Version::Tls12 }
    }

    pub fn cipher_suite(&self) -> &'static str {
        self.suite.members(&SUITES).next().map_or("", |suite| suite.name)
    }

    pub fn group(&self) -> &'static str {
        self.group.members(&GROUPS).next().map_or("", |group| group.name)
    }
}

impl fmt::Display for Negotiated {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} {}", self.version(), self.cipher_suite(), self.group())
    }
}

impl fmt::Debug for Negotiated {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl From<Negotiated> for v1::Negotiated {
    fn from(negotiated: Negotiated) -> Self {
        Self {
            version: negotiated.version().name().to_owned(),
            cipher_suite: negotiated.cipher_suite().to_owned(),
            group: negotiated.group().to_owned(),
        }
    }
}

/// The part of a ClientHello that decides which profiles would accept it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Offer {
    pub(super) suites: Set,
    pub(super) groups: Set,
}

impl Offer {
    pub fn of(hello: &ClientHello<'_>) -> Self {
        Self {
            suites: Set::of_suites(hello.cipher_suites()),
            // RFC 8422: a client that lists no groups leaves the choice to the server.
            groups: hello.named_groups().map_or(TLS12_GROUPS, Set::of_groups),
        }
    }
}
