//! A TCP relay that delays each direction, as distance does.

use std::{net::SocketAddr, time::Duration};

use anyhow::Result;
use bytes::BytesMut;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{
        TcpListener, TcpStream,
        tcp::{OwnedReadHalf, OwnedWriteHalf},
    },
    sync::mpsc,
    time::Instant,
};

const ONE_WAY: Duration = Duration::from_millis(25);
const CHUNK: usize = 256 * 1024;
/// In flight in each direction.
const CHUNKS: usize = 1024;

/// Returns the address that leads to `target`.
pub async fn relay(target: SocketAddr) -> Result<SocketAddr> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let address = listener.local_addr()?;
    tokio::spawn(async move {
        while let Ok((near, _)) = listener.accept().await {
            tokio::spawn(async move {
                let far = TcpStream::connect(target).await?;
                near.set_nodelay(true).and(far.set_nodelay(true))?;
                let ((from_near, to_near), (from_far, to_far)) = (near.into_split(), far.into_split());
                tokio::try_join!(carry(from_near, to_far), carry(from_far, to_near))
            });
        }
    });
    Ok(address)
}

async fn carry(mut from: OwnedReadHalf, mut to: OwnedWriteHalf) -> Result<()> {
    let (sender, mut in_flight) = mpsc::channel(CHUNKS);
    let read = async move {
        let mut buffer = BytesMut::with_capacity(CHUNK);
        while from.read_buf(&mut buffer).await? > 0 {
            sender.send((Instant::now() + ONE_WAY, buffer.split())).await?;
            buffer.reserve(CHUNK / 2);
        }
        anyhow::Ok(())
    };
    let write = async move {
        while let Some((due, chunk)) = in_flight.recv().await {
            tokio::time::sleep_until(due).await;
            to.write_all(&chunk).await?;
        }
        anyhow::Ok(())
    };
    tokio::try_join!(read, write).map(drop)
}
