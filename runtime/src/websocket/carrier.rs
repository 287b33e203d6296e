//! Bytes as binary messages.

use std::{
    io::{self, IoSlice},
    pin::Pin,
    task::{Context, Poll, ready},
};

use bytes::Bytes;
use futures::{SinkExt, StreamExt};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio_tungstenite::{
    WebSocketStream,
    tungstenite::{Message, protocol::WebSocketConfig},
};

use crate::net::Io;

/// Some gateways refuse a larger message.
const MESSAGE_BYTES: usize = 32 * 1024;
/// Leaves room for a gateway that joins messages.
const MAX_RECEIVED_BYTES: usize = 8 * MESSAGE_BYTES;

/// The other end is not yet known when these apply, so every buffer is bounded.
pub fn config() -> WebSocketConfig {
    WebSocketConfig::default()
        .read_buffer_size(MESSAGE_BYTES)
        .write_buffer_size(0)
        .max_write_buffer_size(MAX_RECEIVED_BYTES)
        .max_frame_size(Some(MAX_RECEIVED_BYTES))
        .max_message_size(Some(MAX_RECEIVED_BYTES))
}

pub struct Carrier<T> {
    socket: WebSocketStream<T>,
    unread: Bytes,
}

impl<T> Carrier<T> {
    pub fn new(socket: WebSocketStream<T>) -> Self {
        Self { socket, unread: Bytes::new() }
    }
}

impl<T: Io> AsyncRead for Carrier<T> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        while self.unread.is_empty() {
            match ready!(self.socket.poll_next_unpin(cx)).transpose().map_err(io::Error::other)? {
                Some(Message::Binary(bytes)) => self.unread = bytes,
                Some(Message::Close(_)) | None => return Poll::Ready(Ok(())),
                // The library answers pings.
                Some(_) => {}
            }
        }
        let length = self.unread.len().min(buf.remaining());
        buf.put_slice(&self.unread.split_to(length));
        Poll::Ready(Ok(()))
    }
}

impl<T: Io> AsyncWrite for Carrier<T> {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context<'_>, buf: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(buf)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bufs: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        ready!(self.socket.poll_ready_unpin(cx)).map_err(io::Error::other)?;
        let length = bufs.iter().map(|buf| buf.len()).sum::<usize>().min(MESSAGE_BYTES);
        let mut message = Vec::with_capacity(length);
        for buf in bufs {
            message.extend_from_slice(&buf[..buf.len().min(length - message.len())]);
        }
        self.socket.start_send_unpin(Message::binary(message)).map_err(io::Error::other)?;
        Poll::Ready(Ok(length))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.socket.poll_flush_unpin(cx).map_err(io::Error::other)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.socket.poll_close_unpin(cx).map_err(io::Error::other)
    }
}
