//! The receiving half of a stream, as a body that the link's budget can see into.

use std::{
    collections::VecDeque,
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    task::{Context, Poll, Waker, ready},
    time::Duration,
};

use bytes::{Bytes, BytesMut};
use futures::task::AtomicWaker;
use h2::RecvStream;
use http_body::Frame;
use parking_lot::Mutex;
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use super::budget::{Ledger, Owner};
use crate::body::{self, Body, BoxError};

/// A reader that has taken nothing for this long has stalled.
const STALL: Duration = Duration::from_millis(200);
/// Chunks of this size count against the window until their last user drops them.
const LARGE_CHUNK: usize = 8 * 1024;
const BACKLOG_BLOCK: usize = 16 * 1024;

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
    /// What arrived while the reader was stalled, copied out of h2. There each small frame would keep a
    /// whole read buffer alive.
    backlog: VecDeque<BytesMut>,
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
        backlog: VecDeque::new(),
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
        if std::mem::take(&mut state.was_read) || held == 0 {
            state.unread_since = None;
        }
        if held > 0 && now - *state.unread_since.get_or_insert(now) >= STALL {
            while let Poll::Ready(Some(Ok(chunk))) = stream.poll_data(&mut Context::from_waker(&state.waker))
            {
                self.reader.wake();
                match state.backlog.back_mut().filter(|block| block.capacity() - block.len() >= chunk.len()) {
                    Some(block) => block.extend_from_slice(&chunk),
                    None => {
                        let mut block = BytesMut::with_capacity(chunk.len().max(BACKLOG_BLOCK));
                        block.extend_from_slice(&chunk);
                        state.backlog.push_back(block);
                    }
                }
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
        (state.backlog, state.unread_since, state.sender) = (VecDeque::new(), None, None);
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
        let chunk = match state.backlog.pop_front() {
            Some(block) => block.freeze(),
            None => match ready!(stream.poll_data(cx)).transpose()? {
                Some(chunk) => chunk,
                None => return Poll::Ready(ready!(stream.poll_trailers(cx))?.map(Frame::trailers).map(Ok)),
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
        (state.stream, state.sender, state.backlog) = (None, None, VecDeque::new());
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
