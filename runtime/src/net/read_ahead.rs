//! A read buffer that exists only while a connection is busy. Without one, rustls reads 4 KiB a call.

use std::{
    io::{self, IoSlice},
    pin::Pin,
    task::{Context, Poll, ready},
};

use bytes::{Buf, BytesMut};
use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    sync::{Semaphore, SemaphorePermit},
};
use tokio_util::io::poll_read_buf;

use super::Io;

const SIZE: usize = 256 * 1024;

/// A connection whose reader has stopped keeps its buffer, and the large chunks that were read from
/// it. So only this many get one at a time, and the rest read in small steps.
static RATION: Semaphore = Semaphore::const_new(48);

pub struct ReadAhead {
    io: Box<dyn Io>,
    buffer: Option<(BytesMut, Option<SemaphorePermit<'static>>)>,
    /// The last read filled what it was given, so more is probably waiting.
    busy: bool,
    rationed: bool,
}

impl ReadAhead {
    pub fn new(io: impl Io) -> Self {
        Self { io: Box::new(io), buffer: None, busy: false, rationed: true }
    }

    pub fn never_stalls(&mut self) {
        self.rationed = false;
    }

    pub fn has_more(&self) -> bool {
        self.buffer.is_some()
    }
}

impl AsyncRead for ReadAhead {
    fn poll_read(self: Pin<&mut Self>, cx: &mut Context<'_>, buf: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let this = self.get_mut();
        if this.buffer.is_none()
            && this.busy
            && let Ok(permit) = this.rationed.then(|| RATION.try_acquire()).transpose()
        {
            let mut bytes = BytesMut::with_capacity(SIZE);
            this.busy = false;
            this.busy = ready!(poll_read_buf(Pin::new(&mut this.io), cx, &mut bytes))? == SIZE;
            this.buffer = Some((bytes, permit));
        }
        let Some((bytes, _)) = &mut this.buffer else {
            ready!(Pin::new(&mut this.io).poll_read(cx, buf))?;
            this.busy = buf.remaining() == 0;
            return Poll::Ready(Ok(()));
        };
        let length = bytes.len().min(buf.remaining());
        buf.put_slice(&bytes[..length]);
        bytes.advance(length);
        if bytes.is_empty() {
            this.buffer = None;
        }
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for ReadAhead {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buf: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.io).poll_write(cx, buf)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bufs: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.io).poll_write_vectored(cx, bufs)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_shutdown(cx)
    }
}
