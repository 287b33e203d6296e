//! What passes on a tunnel between TLS and HTTP/2: the agent's `Hello`, then the hub's `Admission`.
//! Each is a protobuf message behind a 16-bit big-endian length.

use std::io;

use prost::Message;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

/// The ALPN name of a tunnel.
pub const TUNNEL_ALPN: &[u8] = b"spokewire/1";
/// The ALPN name of a join, which is an ordinary gRPC call.
pub const JOIN_ALPN: &[u8] = b"h2";
/// Every tunnel certificate has this name, by which an agent knows its hub at any address.
pub const TUNNEL_NAME: &str = "spokewire-tunnel";
/// Where the gateway takes such a WebSocket. The tunnel port takes one at any path.
pub const WEBSOCKET_PATH: &str = "/_tunnel";

pub async fn send(io: &mut (impl AsyncWrite + Unpin), message: &impl Message) -> io::Result<()> {
    let length = u16::try_from(message.encoded_len()).map_err(io::Error::other)?;
    let mut frame = length.to_be_bytes().to_vec();
    message.encode(&mut frame)?;
    io.write_all(&frame).await?;
    io.flush().await
}

pub async fn receive<M: Message + Default>(io: &mut (impl AsyncRead + Unpin)) -> io::Result<M> {
    let mut frame = vec![0; io.read_u16().await?.into()];
    io.read_exact(&mut frame).await?;
    Ok(M::decode(frame.as_slice())?)
}
