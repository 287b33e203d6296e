//! Proves a profile with handshakes in memory. rustls builds configurations that can never finish one.

use std::sync::{Arc, LazyLock};

use rustls::{ClientConfig, ClientConnection, Connection, server::Acceptor};

use super::{
    ClientAuth, Credentials, Error, InvalidProfile, Profile, Roots, ServerConfig, Version,
    algorithms::{TLS12_SUITES, TLS13_SUITES},
};

const NAME: &str = "localhost";

impl Profile {
    /// Checks that each version it allows can be negotiated with a server that has ECDSA and RSA keys.
    pub fn verify(&self) -> Result<(), InvalidProfile> {
        static SERVER: LazyLock<Result<Credentials, Error>> =
            LazyLock::new(|| Credentials::self_signed([NAME]));
        for version in [Version::Tls13, Version::Tls12] {
            let failed = |error: &Error| InvalidProfile::Handshake { version, cause: error.to_string() };
            let client = self.only(version);
            if !client.suites.is_empty() {
                self.serve_once(SERVER.as_ref().map_err(failed)?, &client).map_err(|error| failed(&error))?;
            }
        }
        Ok(())
    }

    /// For a client that speaks one version. It may allow nothing, or no TLS 1.3, so it is not public.
    pub(super) fn only(&self, version: Version) -> Self {
        let suites = if version == Version::Tls13 { TLS13_SUITES } else { TLS12_SUITES };
        Self { suites: self.suites & suites, groups: self.groups }
    }

    fn serve_once(&self, credentials: &Credentials, client: &Self) -> Result<(), Error> {
        let roots = Roots::from_der(credentials.chains().flat_map(|chain| chain.cert.clone()));
        let server = self.server_config(credentials, ClientAuth::None, &[])?;
        handshake(client.client_config(&roots, None, &[])?, server)?;
        Ok(())
    }
}

/// The server's side of a finished handshake with `localhost`.
pub(super) fn handshake(
    client: Arc<ClientConfig>,
    server: Arc<ServerConfig>,
) -> Result<Connection, rustls::Error> {
    let name = NAME.try_into().map_err(|_| rustls::Error::UnsupportedNameType)?;
    let mut client = Connection::from(ClientConnection::new(client, name)?);
    let (hello, mut acceptor) = (flight(&mut client)?, Acceptor::default());
    acceptor.read_tls(&mut hello.as_slice()).map_err(broken)?;
    let accepted =
        acceptor.accept().map_err(|(error, _)| error)?.ok_or(rustls::Error::HandshakeNotComplete)?;
    let config = server.for_client(&accepted.client_hello());
    let mut server = Connection::from(accepted.into_connection(config).map_err(|(error, _)| error)?);
    while client.is_handshaking() || server.is_handshaking() {
        if deliver(&mut client, &mut server)? + deliver(&mut server, &mut client)? == 0 {
            return Err(rustls::Error::HandshakeNotComplete);
        }
    }
    Ok(server)
}

fn flight(from: &mut Connection) -> Result<Vec<u8>, rustls::Error> {
    let mut bytes = Vec::new();
    while from.wants_write() {
        from.write_tls(&mut bytes).map_err(broken)?;
    }
    Ok(bytes)
}

fn deliver(from: &mut Connection, to: &mut Connection) -> Result<usize, rustls::Error> {
    let flight = flight(from)?;
    let mut unread = flight.as_slice();
    while !unread.is_empty() {
        to.read_tls(&mut unread).map_err(broken)?;
        to.process_new_packets()?;
    }
    Ok(flight.len())
}

fn broken(error: std::io::Error) -> rustls::Error {
    rustls::Error::General(error.to_string())
}
