//! The sending half of a stream.

use std::{
    future::poll_fn,
    pin::Pin,
    task::{Context, Poll, ready},
};

use bytes::Bytes;
use h2::{Reason, SendStream};
use http_body::Body as _;

use crate::{
    body::{Body, BoxError},
    executor::end_turn,
};

/// After a chunk of this size, small requests get their turn.
const BULK_CHUNK: usize = 64 * 1024;

/// Sends `body` as fast as the other end reads. A broken body resets the stream, so that it cannot
/// look complete.
pub(super) async fn send(mut body: Body, mut stream: SendStream<Bytes>) {
    let mut started = false;
    if let Err(error) = poll_fn(|cx| poll_send(&mut body, &mut stream, &mut started, cx)).await {
        tracing::debug!(%error, "a stream ended early");
        stream.send_reset(Reason::INTERNAL_ERROR);
    }
}

fn poll_send(
    body: &mut Body,
    stream: &mut SendStream<Bytes>,
    started: &mut bool,
    cx: &mut Context<'_>,
) -> Poll<Result<(), BoxError>> {
    loop {
        // Most bodies are one small chunk, which need not wait for room.
        if *started {
            stream.reserve_capacity(1);
            while stream.capacity() == 0 {
                ready!(stream.poll_capacity(cx)).ok_or("the stream was closed")??;
            }
        }
        let Poll::Ready(frame) = Pin::new(&mut *body).poll_frame(cx) else {
            return Poll::Ready(Err(h2::Error::from(ready!(stream.poll_reset(cx))?).into()));
        };
        *started = true;
        match frame.transpose()?.map(http_body::Frame::into_data) {
            Some(Ok(chunk)) if body.is_end_stream() => {
                return Poll::Ready(Ok(stream.send_data(chunk, true)?));
            }
            Some(Ok(chunk)) if chunk.is_empty() => {}
            Some(Ok(chunk)) => {
                let is_bulk = chunk.len() >= BULK_CHUNK;
                stream.send_data(chunk, false)?;
                if is_bulk {
                    return end_turn(cx);
                }
            }
            Some(Err(frame)) => {
                stream.reserve_capacity(0);
                return Poll::Ready(Ok(stream.send_trailers(frame.into_trailers().unwrap_or_default())?));
            }
            None => return Poll::Ready(Ok(stream.send_data(Bytes::new(), true)?)),
        }
    }
}
