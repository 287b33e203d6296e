//! The receiving half of a stream, as a body that the link's budget can see into.

use std::{
    collections::VecDeque,
    mem,
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    task::{Context, Poll, Waker, ready},
};

use bytes::{Bytes, BytesMut};
use futures::task::AtomicWaker;
use h2::RecvStream;
use http::HeaderMap;
use http_body::Frame;
use parking_lot::Mutex;
use spokewire_proto::http2::MAX_ANSWER_HEADER_BYTES;
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use super::budget::{Ledger, Owner};
use crate::body::{self, Body, BoxError};

/// Chunks of this size count against the window until their last user drops them.
const LARGE_CHUNK: usize = 8 * 1024;
const BACKLOG_BLOCK: usize = 16 * 1024;
/// A chunk of this size is a good part of the read buffer that it keeps alive, so it is not worth copying.
const HUGE_CHUNK: usize = 64 * 1024;

#[derive(Debug, thiserror::Error)]
#[error("the stream was reset because its reader stalled and the buffer budget was full")]
struct OverBudget;

pub(super) struct Inflow {
    pub owner: Owner,
    state: Mutex<State>,
    /// Bytes that were handed out and have since been dropped.
    returned: AtomicUsize,
    reader: AtomicWaker,
}

struct State {
    /// Gone once the stream has been reset.
    stream: Option<RecvStream>,
    backlog: Backlog,
    /// The reader's, so that a sweep leaves h2 waking the same task.
    waker: Waker,
    was_read: bool,
    unread_since: Option<Instant>,
    /// The task that sends the other half of the stream.
    sender: Option<AbortOnDropHandle<()>>,
}

/// The stream's bytes as a body. Dropping that before its end also stops `sender`.
pub(super) fn body(
    stream: RecvStream,
    ledger: &Arc<Ledger>,
    owner: Owner,
    sender: Option<AbortOnDropHandle<()>>,
) -> Body {
    let mut state = State {
        stream: Some(stream),
        backlog: Backlog::default(),
        waker: Waker::noop().clone(),
        was_read: true,
        unread_since: None,
        sender,
    };
    if state.settle_if_ended() {
        return body::empty();
    }
    let inflow =
        Arc::new(Inflow { owner, state: Mutex::new(state), returned: 0.into(), reader: AtomicWaker::new() });
    let key = ledger.streams.lock().insert(inflow.clone());
    Body::new(Reader { inflow, ledger: ledger.clone(), key })
}

impl Inflow {
    /// How much the stream holds.
    pub fn sweep(&self, now: Instant) -> usize {
        let state = &mut *self.state.lock();
        let Some(stream) = &mut state.stream else { return 0 };
        let held = stream.flow_control().used_capacity().saturating_sub(self.returned.load(Relaxed));
        if mem::take(&mut state.was_read) || held == 0 {
            state.unread_since = None;
        }
        if held > 0 {
            state.unread_since.get_or_insert(now);
            while let Poll::Ready(Some(Ok(chunk))) = stream.poll_data(&mut Context::from_waker(&state.waker))
            {
                state.backlog.push(chunk);
                self.reader.wake();
            }
        }
        held
    }

    pub fn unread_since(&self) -> Option<Instant> {
        self.state.lock().unread_since
    }

    /// Drops what the stream holds, and says how much that was. Its reader gets an error.
    pub fn reset(&self) -> usize {
        let state = &mut *self.state.lock();
        (state.backlog, state.unread_since, state.sender) = (Backlog::default(), None, None);
        self.reader.wake();
        state.stream.take().map_or(0, |mut stream| stream.flow_control().used_capacity())
    }
}

impl State {
    fn has_ended(&self) -> bool {
        self.backlog.is_empty() && self.stream.as_ref().is_some_and(RecvStream::is_end_stream)
    }

    /// After a clean end the other half may go on alone.
    fn settle_if_ended(&mut self) -> bool {
        let ended = self.has_ended();
        if ended && let Some(sender) = self.sender.take() {
            sender.detach();
        }
        ended
    }
}

/// What a sweep has moved out of h2, where each small frame would keep a whole read buffer alive.
#[derive(Default)]
struct Backlog {
    chunks: VecDeque<Bytes>,
    /// Comes after those.
    last: BytesMut,
}

impl Backlog {
    fn is_empty(&self) -> bool {
        self.chunks.is_empty() && self.last.is_empty()
    }

    fn push(&mut self, chunk: Bytes) {
        if self.last.capacity() - self.last.len() < chunk.len() {
            self.chunks.extend(Some(mem::take(&mut self.last).freeze()).filter(|last| !last.is_empty()));
            if chunk.len() >= HUGE_CHUNK {
                return self.chunks.push_back(chunk);
            }
            self.last.reserve(chunk.len().max(BACKLOG_BLOCK));
        }
        self.last.extend_from_slice(&chunk);
    }

    fn pop(&mut self) -> Option<Bytes> {
        self.chunks
            .pop_front()
            .or_else(|| (!self.last.is_empty()).then(|| mem::take(&mut self.last).freeze()))
    }
}

pub(super) fn check_size(headers: &HeaderMap) -> Result<(), h2::Error> {
    // HTTP/2 counts this much for each line, beside its text.
    const LINE: usize = 32;
    let size: usize = headers.iter().map(|(name, value)| name.as_str().len() + value.len() + LINE).sum();
    if size <= MAX_ANSWER_HEADER_BYTES { Ok(()) } else { Err(h2::Reason::ENHANCE_YOUR_CALM.into()) }
}

struct Reader {
    inflow: Arc<Inflow>,
    ledger: Arc<Ledger>,
    key: usize,
}

impl http_body::Body for Reader {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        let inflow = &self.inflow;
        inflow.reader.register(cx.waker());
        let state = &mut *inflow.state.lock();
        state.waker.clone_from(cx.waker());
        let Some(stream) = &mut state.stream else { return Poll::Ready(Some(Err(OverBudget.into()))) };
        let returned = inflow.returned.swap(0, Relaxed);
        if returned > 0 {
            stream.flow_control().release_capacity(returned)?;
        }
        let chunk = match state.backlog.pop() {
            Some(chunk) => chunk,
            None => match ready!(stream.poll_data(cx)).transpose()? {
                Some(chunk) => chunk,
                None => {
                    let trailers = ready!(stream.poll_trailers(cx))?;
                    trailers.as_ref().map_or(Ok(()), check_size)?;
                    return Poll::Ready(trailers.map(Frame::trailers).map(Ok));
                }
            },
        };
        state.was_read = true;
        let chunk = if chunk.len() < LARGE_CHUNK {
            stream.flow_control().release_capacity(chunk.len())?;
            chunk
        } else {
            Bytes::from_owner(Lent { chunk, inflow: inflow.clone() })
        };
        Poll::Ready(Some(Ok(Frame::data(chunk))))
    }

    fn is_end_stream(&self) -> bool {
        self.inflow.state.lock().has_ended()
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        self.ledger.streams.lock().remove(self.key);
        // Lent chunks outlive the reader, and must not keep the stream open.
        let state = &mut *self.inflow.state.lock();
        if state.sender.is_some() {
            state.settle_if_ended();
        }
        (state.stream, state.sender, state.backlog) = (None, None, Backlog::default());
    }
}

struct Lent {
    chunk: Bytes,
    inflow: Arc<Inflow>,
}

impl AsRef<[u8]> for Lent {
    fn as_ref(&self) -> &[u8] {
        &self.chunk
    }
}

impl Drop for Lent {
    /// Takes no lock, since another link may drop this while it holds its own.
    fn drop(&mut self) {
        self.inflow.returned.fetch_add(self.chunk.len(), Relaxed);
        self.inflow.reader.wake();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_backlog_keeps_the_order_and_packs_small_chunks() {
        let sizes = [1; 20_000].into_iter().chain([HUGE_CHUNK, 3, BACKLOG_BLOCK + 1, 5]);
        let chunks: Vec<_> =
            sizes.enumerate().map(|(index, size)| Bytes::from(vec![index as u8; size])).collect();
        let mut backlog = Backlog::default();
        chunks.iter().for_each(|chunk| backlog.push(chunk.clone()));
        let read: Vec<_> = std::iter::from_fn(|| backlog.pop()).collect();
        assert!(read.concat() == chunks.concat());
        assert_eq!(read.len(), 6);
    }
}
