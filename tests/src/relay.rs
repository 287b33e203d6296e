//! A TCP relay that stands in for a Service or a load balancer, and that can be made to fail.

use std::{
    io,
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use parking_lot::Mutex;
use spokewire_cli::rig::Port;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use crate::{Must, world::BACKGROUND};

const BUFFER: usize = 64 * 1024;

pub struct Relay {
    pub address: SocketAddr,
    state: Arc<Mutex<State>>,
    _task: AbortOnDropHandle<()>,
    _port: Port,
}

#[derive(Default)]
struct State {
    targets: Vec<SocketAddr>,
    accepted: usize,
    losing_replies: bool,
    cut: CancellationToken,
    silenced: CancellationToken,
}

impl Relay {
    /// Connections go to the targets in turn, passing over any that refuses.
    pub fn to(targets: &[SocketAddr]) -> Self {
        let port = Port::reserve().must();
        let listener = std::net::TcpListener::bind(port.address).must();
        listener.set_nonblocking(true).must();
        let state = Arc::new(Mutex::new(State { targets: targets.to_vec(), ..State::default() }));
        let task = AbortOnDropHandle::new(BACKGROUND.spawn(accept(listener, state.clone())));
        Self { address: port.address, state, _task: task, _port: port }
    }

    /// For new connections.
    pub fn point_to(&self, targets: &[SocketAddr]) {
        self.state.lock().targets = targets.to_vec();
    }

    pub fn add(&self, target: SocketAddr) {
        self.state.lock().targets.push(target);
    }

    pub fn remove(&self, target: SocketAddr) {
        self.state.lock().targets.retain(|other| *other != target);
    }

    /// How many connections it has taken so far.
    pub fn accepted(&self) -> usize {
        self.state.lock().accepted
    }

    /// Resets every open connection.
    pub fn cut(&self) {
        std::mem::take(&mut self.state.lock().cut).cancel();
    }

    /// Open connections, and new ones until [`Self::restore`], stay open and never pass another byte.
    pub fn black_hole(&self) {
        self.state.lock().silenced.cancel();
    }

    /// New connections finish a TLS 1.3 handshake and deliver requests, but get no reply.
    pub fn lose_replies(&self) {
        self.state.lock().losing_replies = true;
    }

    /// New connections work again.
    pub fn restore(&self) {
        let mut state = self.state.lock();
        state.losing_replies = false;
        if state.silenced.is_cancelled() {
            state.silenced = CancellationToken::new();
        }
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.cut();
    }
}

async fn accept(listener: std::net::TcpListener, state: Arc<Mutex<State>>) {
    let listener = TcpListener::from_std(listener).must();
    loop {
        let Ok((mut client, _)) = listener.accept().await else { continue };
        let mut state = state.lock();
        let mut targets = state.targets.clone();
        let first = state.accepted % targets.len().max(1);
        targets.rotate_left(first);
        state.accepted += 1;
        let (cut, silenced, losing_replies) =
            (state.cut.clone(), state.silenced.clone(), state.losing_replies);
        tokio::spawn(async move {
            let Some(mut server) = dial(&targets).await else { return };
            let relayed = async {
                match silenced.run_until_cancelled(pass(&mut client, &mut server, losing_replies)).await {
                    Some(result) => result,
                    None => std::future::pending().await,
                }
            };
            if !matches!(cut.run_until_cancelled(relayed).await, Some(Ok(()))) {
                let _ = (client.set_zero_linger(), server.set_zero_linger());
            }
        });
    }
}

async fn dial(targets: &[SocketAddr]) -> Option<TcpStream> {
    for target in targets {
        if let Ok(server) = TcpStream::connect(target).await {
            return Some(server);
        }
    }
    None
}

async fn pass(client: &mut TcpStream, server: &mut TcpStream, losing_replies: bool) -> io::Result<()> {
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    if !losing_replies {
        return tokio::io::copy_bidirectional_with_sizes(client, server, BUFFER, BUFFER).await.map(drop);
    }
    // The handshake is over when the client speaks again after hearing from the server.
    let (heard, finished) = (AtomicBool::new(false), AtomicBool::new(false));
    let ((mut from_client, mut to_client), (mut from_server, mut to_server)) =
        (client.split(), server.split());
    let requests = async {
        let mut buffer = vec![0; BUFFER];
        while let length @ 1.. = from_client.read(&mut buffer).await? {
            finished.store(heard.load(Ordering::SeqCst), Ordering::SeqCst);
            to_server.write_all(&buffer[..length]).await?;
        }
        Ok(())
    };
    let replies = async {
        let mut buffer = vec![0; BUFFER];
        while let length @ 1.. = from_server.read(&mut buffer).await? {
            if !finished.load(Ordering::SeqCst) {
                heard.store(true, Ordering::SeqCst);
                to_client.write_all(&buffer[..length]).await?;
            }
        }
        Ok(())
    };
    tokio::select! { result = requests => result, result = replies => result }
}
