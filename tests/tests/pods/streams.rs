//! kubectl's streaming verbs against a real kubelet, over each of its two transports.

use anyhow::{Result, ensure};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

use crate::{
    cluster::Cluster,
    fleet::{Fleet, SHOP, image},
    session::Session,
};

#[derive(Clone, Copy, PartialEq)]
pub enum Transport {
    WebSocket,
    Spdy,
}

impl Transport {
    /// The start of a kubectl command line.
    pub fn kubectl(self) -> String {
        let on = self == Self::WebSocket;
        format!("KUBECTL_REMOTE_COMMAND_WEBSOCKETS={on} KUBECTL_PORT_FORWARD_WEBSOCKETS={on} kubectl {SHOP}")
    }

    /// kubectl falls back to SPDY without a word, but upgrades to that with POST, and to WebSocket with GET.
    fn check_upgrade(self, line: &str) -> Result<()> {
        let verb = if self == Self::WebSocket { "GET" } else { "POST" };
        ensure!(line.contains(verb), "the upgrade was not by {verb}: {line}");
        Ok(())
    }
}

const UPGRADED: &str = "101 Switching Protocols";

pub async fn every_verb_works_over_websocket(fleet: &Fleet) -> Result<()> {
    every_verb(&fleet.tunnel, Transport::WebSocket).await
}

pub async fn every_verb_works_over_spdy(fleet: &Fleet) -> Result<()> {
    every_verb(&fleet.tunnel, Transport::Spdy).await
}

async fn every_verb(tunnel: &Cluster, transport: Transport) -> Result<()> {
    let kubectl = transport.kubectl();
    let mut verbose = Session::start(tunnel, &format!("{kubectl} -v=6 exec toolbox -- true"))?;
    transport.check_upgrade(&verbose.expect(UPGRADED).await?)?;

    exec(tunnel, &kubectl).await?;
    attach(tunnel, &kubectl).await?;
    resize(tunnel, &kubectl).await?;
    transfer(tunnel, &kubectl).await?;
    follow_logs(tunnel, &kubectl).await?;
    port_forward(tunnel, transport).await
}

/// Prints its input, then more on both outputs once the input has ended, and exits with 42.
const HALF_CLOSE: &str = "sh -c 'cat; echo after; echo apart >&2; exit 42'";

async fn exec(tunnel: &Cluster, kubectl: &str) -> Result<()> {
    let script = format!(
        "echo before | {kubectl} exec -i toolbox -- {HALF_CLOSE} 2>errors || echo $?; head -n 1 errors"
    );
    assert_eq!(tunnel.run(&script).await?, "before\nafter\n42\napart");
    Ok(())
}

async fn attach(tunnel: &Cluster, kubectl: &str) -> Result<()> {
    // The runtime ends an attachment with its input, so what follows that is read from the log.
    let pod = format!("attached-{}", rand::random::<u32>());
    let create = format!(
        "{kubectl} run {pod} --image {} --restart Never --stdin --attach=false --command -- {HALF_CLOSE}
         {kubectl} wait pod/{pod} --for condition=Ready --timeout 2m",
        image("toolbox")?
    );
    tunnel.run(&create).await?;
    let mut session = Session::start(tunnel, &format!("{kubectl} attach --stdin {pod}"))?;
    session.echo().await?;
    session.close_input();
    let exit_code = "{.status.containerStatuses[0].state.terminated.exitCode}";
    tunnel.run(&format!("{kubectl} wait pod/{pod} --for 'jsonpath={exit_code}=42' --timeout 2m")).await?;
    Ok(())
}

async fn resize(tunnel: &Cluster, kubectl: &str) -> Result<()> {
    let remote = r#"until [ \"\$(stty size)\" = \"40 120\" ]; do stty size; sleep 0.1; done; echo resized"#;
    let local = format!("tty; stty rows 30 cols 100; {kubectl} exec -it toolbox -- sh -c '{remote}'");
    let mut session =
        Session::start(tunnel, &format!("SHELL=/bin/sh script --quiet --command \"{local}\" /dev/null"))?;
    let terminal = session.expect("/dev/").await?;
    session.expect("30 100").await?;
    tunnel.run(&format!("stty --file {} rows 40 cols 120", terminal.trim())).await?;
    session.expect("resized").await.map(drop)
}

async fn transfer(tunnel: &Cluster, kubectl: &str) -> Result<()> {
    let script = format!(
        "head --bytes 100MB /dev/urandom >large
         cmp <(sha256sum <large) <({kubectl} exec -i toolbox -- sha256sum <large)
         head --bytes 10MB large >sent
         {kubectl} cp sent toolbox:/data/copy
         {kubectl} cp toolbox:/data/copy returned
         cmp sent returned
         rm large sent returned"
    );
    tunnel.run(&script).await.map(drop)
}

async fn follow_logs(tunnel: &Cluster, kubectl: &str) -> Result<()> {
    let mut logs = Session::start(tunnel, &format!("{kubectl} logs --follow toolbox"))?;
    // The first line shows that the stream is open, so the second can only have come live.
    for _ in 0..2 {
        let line = format!("line-{}", rand::random::<u64>());
        tunnel.run(&format!("{kubectl} exec toolbox -- sh -c 'echo {line} >/proc/1/fd/1'")).await?;
        logs.expect(&line).await?;
    }
    Ok(())
}

async fn port_forward(tunnel: &Cluster, transport: Transport) -> Result<()> {
    let line = format!("{} port-forward toolbox :8080", transport.kubectl());
    let mut verbose = Session::start(tunnel, &format!("{line} -v=6"))?;
    transport.check_upgrade(&verbose.expect(UPGRADED).await?)?;

    let (_forward, address) = Session::forward(tunnel, &line).await?;
    for _ in 0..2 {
        let mut connection = TcpStream::connect(&address).await?;
        connection.write_all(b"GET /index.html HTTP/1.0\r\n\r\n").await?;
        connection.shutdown().await?;
        let mut answer = String::new();
        connection.read_to_string(&mut answer).await?;
        ensure!(answer.ends_with("\r\n\r\nopen for business\n"), "after a half-close came {answer:?}");
    }
    Ok(())
}
