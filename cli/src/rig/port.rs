use std::{
    fmt,
    net::{Ipv4Addr, SocketAddr, UdpSocket},
    ops::Range,
};

use anyhow::{Context, Result};
use tokio::net::TcpSocket;

/// Below the ports that the kernel gives to outgoing connections.
const RANGE: Range<u16> = 20_000..30_000;

/// A loopback TCP port that stays ours while its server starts, stops and restarts.
///
/// Holding the UDP port of the same number keeps every other rig away, in any process. It shows as `IP:PORT`.
pub struct Port {
    pub address: SocketAddr,
    _claim: UdpSocket,
}

impl Port {
    pub fn reserve() -> Result<Self> {
        (0..1000)
            .find_map(|_| Self::claim(rand::random_range(RANGE)).ok())
            .context("no loopback port is free")
    }

    fn claim(number: u16) -> std::io::Result<Self> {
        let address = SocketAddr::from((Ipv4Addr::LOCALHOST, number));
        let claim = UdpSocket::bind(address)?;
        let trial = TcpSocket::new_v4()?;
        trial.set_reuseaddr(true)?;
        trial.bind(address)?;
        Ok(Self { address, _claim: claim })
    }

    pub fn number(&self) -> u16 {
        self.address.port()
    }
}

impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.address.fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use std::net::TcpListener;

    use super::*;

    #[test]
    fn a_reserved_port_can_be_served_but_not_reserved_again() {
        let port = Port::reserve().unwrap();
        assert!(Port::claim(port.number()).is_err());
        let server = TcpListener::bind(port.address).unwrap();
        drop(port);
        assert!(Port::claim(server.local_addr().unwrap().port()).is_err());
    }
}
