//! Routes for konnectivity's clients. wrk cannot send CONNECT, so on these routes it speaks plain HTTP to a
//! client here, which opens the connection.

use std::{net::SocketAddr, path::Path, sync::Arc};

use anyhow::{Result, ensure};
use rustls::ClientConfig;
use spokewire_cli::rig::{self, Authority, Port, Process, Rig};
use spokewire_runtime::{
    net::{self, Tls},
    tls::{Credentials, Profile, Roots},
};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
};

const BUFFER: usize = 256 * 1024;

/// Dials `server` for each connection and, if there is a `target`, asks it to CONNECT there.
#[derive(Clone)]
pub struct Client {
    pub server: SocketAddr,
    pub server_name: &'static str,
    pub tls: Arc<ClientConfig>,
    pub target: Option<String>,
}

impl Client {
    pub async fn listen(self) -> Result<SocketAddr> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let address = listener.local_addr()?;
        tokio::spawn(async move {
            while let Ok((mut caller, _)) = listener.accept().await {
                let client = self.clone();
                tokio::spawn(async move {
                    caller.set_nodelay(true)?;
                    let mut server = client.open().await?;
                    anyhow::Ok(
                        tokio::io::copy_bidirectional_with_sizes(&mut caller, &mut server, BUFFER, BUFFER)
                            .await?,
                    )
                });
            }
        });
        Ok(address)
    }

    pub async fn open(&self) -> Result<Tls> {
        let socket = TcpStream::connect(self.server).await?;
        socket.set_nodelay(true)?;
        let name = net::server_name(self.server_name).map_err(anyhow::Error::from_boxed)?;
        let mut io = Tls::connect(socket, name, self.tls.clone()).await?;
        if let Some(target) = &self.target {
            io.write_all(format!("CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n\r\n").as_bytes()).await?;
            io.flush().await?;
            let mut head = Vec::new();
            while !head.ends_with(b"\r\n\r\n") {
                head.push(io.read_u8().await?);
            }
            ensure!(head.starts_with(b"HTTP/1.1 200"), "{}", String::from_utf8_lossy(&head));
        }
        Ok(io)
    }
}

/// konnectivity's own server and agent.
pub struct Konnectivity {
    pub client: Client,
    pub processes: [Process; 2],
    _ports: Vec<Port>,
}

impl Konnectivity {
    /// `folder` holds its `proxy-server` and `proxy-agent`.
    pub async fn start(rig: &Rig, folder: &Path, target: SocketAddr) -> Result<Self> {
        let authority = Authority::new("konnectivity")?;
        let ca = rig::write_private(&rig.state.join("konnectivity-ca.crt"), &authority.pem())?;
        let (cert, key) = authority.server(&[])?.write(&rig.state.join("konnectivity-server"))?;
        let own = authority.client("client", "clients")?;
        let (own_cert, own_key) = own.write(&rig.state.join("konnectivity-client"))?;
        let ports = (0..6).map(|_| Port::reserve()).collect::<Result<Vec<_>>>()?;
        let port = |index: usize| ports[index].number();
        let mut server = vec!["--mode=http-connect".to_owned()];
        for side in ["server", "cluster"] {
            server.extend([
                format!("--{side}-ca-cert={ca}"),
                format!("--{side}-cert={cert}"),
                format!("--{side}-key={key}"),
            ]);
        }
        for (index, listener) in ["server", "agent", "admin", "health"].into_iter().enumerate() {
            server.extend([
                format!("--{listener}-bind-address=127.0.0.1"),
                format!("--{listener}-port={}", port(index)),
            ]);
        }
        let agent = vec![
            format!("--ca-cert={ca}"),
            format!("--agent-cert={own_cert}"),
            format!("--agent-key={own_key}"),
            "--proxy-server-host=127.0.0.1".to_owned(),
            format!("--proxy-server-port={}", port(1)),
            "--admin-bind-address=127.0.0.1".to_owned(),
            format!("--admin-server-port={}", port(4)),
            "--health-server-host=127.0.0.1".to_owned(),
            format!("--health-server-port={}", port(5)),
        ];
        let processes = [
            rig.process("konnectivity-server", folder.join("proxy-server"), server)?,
            rig.process("konnectivity-agent", folder.join("proxy-agent"), agent)?,
        ];
        processes.iter().try_for_each(Process::start)?;
        let credentials = Credentials::from_pem(&own.certificate, &own.key)?;
        let tls = Profile::default().client_config(
            &Roots::from_pem(authority.pem().as_bytes())?,
            Some(&credentials),
            &[],
        )?;
        let client = Client {
            server: ports[0].address,
            server_name: "127.0.0.1",
            tls,
            target: Some(target.to_string()),
        };
        spokewire_cli::wait::until("konnectivity", rig::PATIENCE, || async {
            use spokewire_cli::wait::Poll;
            processes.iter().try_for_each(Process::check_alive)?;
            Ok(client.open().await.map_or_else(|error| Poll::Pending(error.to_string()), |_| Poll::Done(())))
        })
        .await?;
        Ok(Self { client, processes, _ports: ports })
    }
}
