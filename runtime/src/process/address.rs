//! An address to listen on.

use std::{
    fmt, io,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    str::FromStr,
};

use socket2::{Domain, Socket, Type};
use tokio::net::TcpListener;

/// A whole fleet may redial at once. The kernel lowers this to `net.core.somaxconn`.
const BACKLOG: i32 = 65_535;

/// `IP:PORT`, or `:PORT` for every interface.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ListenAddress {
    pub ip: Option<IpAddr>,
    pub port: u16,
}

impl ListenAddress {
    pub fn bind(&self) -> io::Result<TcpListener> {
        let socket = |ip: IpAddr| listen(SocketAddr::new(ip, self.port));
        let bound = match self.ip {
            Some(ip) => socket(ip),
            // A node may have IPv6 turned off.
            None => socket(Ipv6Addr::UNSPECIFIED.into()).or_else(|error| match error.kind() {
                io::ErrorKind::AddrInUse => Err(error),
                _ => socket(Ipv4Addr::UNSPECIFIED.into()),
            }),
        };
        bound.map_err(|error| io::Error::new(error.kind(), format!("cannot listen on {self}: {error}")))
    }
}

fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    if address.is_ipv6() {
        socket.set_only_v6(false)?;
    }
    socket.set_reuse_address(true)?;
    socket.set_nonblocking(true)?;
    socket.bind(&address.into())?;
    socket.listen(BACKLOG)?;
    TcpListener::from_std(socket.into())
}

impl FromStr for ListenAddress {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim();
        let parsed = match text.strip_prefix(':') {
            Some(port) => port.parse().ok().map(|port| Self { ip: None, port }),
            None => text.parse::<SocketAddr>().ok().map(Self::from),
        };
        parsed.ok_or("expected IP:PORT, [IPv6]:PORT, or :PORT for every interface")
    }
}

impl From<SocketAddr> for ListenAddress {
    fn from(address: SocketAddr) -> Self {
        Self { ip: Some(address.ip()), port: address.port() }
    }
}

impl fmt::Display for ListenAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.ip {
            Some(ip) => SocketAddr::new(ip, self.port).fmt(f),
            None => write!(f, ":{}", self.port),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_read_back_and_others_are_refused() {
        for text in [":8080", "127.0.0.1:0", "[::1]:443"] {
            assert_eq!(text.parse::<ListenAddress>().unwrap().to_string(), text);
        }
        for text in ["", "8080", ":", ":65536", "localhost:80", "::1:80", "http://127.0.0.1:80"] {
            assert!(text.parse::<ListenAddress>().is_err(), "{text}");
        }
    }

    #[tokio::test]
    async fn every_interface_includes_ipv4_and_a_taken_port_is_named() {
        let listener = ListenAddress { ip: None, port: 0 }.bind().unwrap();
        let port = listener.local_addr().unwrap().port();
        tokio::net::TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await.unwrap();
        let error = ListenAddress { ip: None, port }.bind().unwrap_err();
        assert!(error.to_string().starts_with(&format!("cannot listen on :{port}: ")), "{error}");
    }
}
