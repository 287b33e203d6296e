//! Joins a byte stream, such as an upgraded connection, to the two bodies of an HTTP/2 stream.

use std::{
    pin::Pin,
    task::{Context, Poll, ready},
};

use bytes::{Bytes, BytesMut};
use http_body::Frame;
use http_body_util::BodyExt;
use tokio::{
    io::{AsyncWriteExt, ReadHalf, WriteHalf},
    task::JoinHandle,
};
use tokio_util::io::poll_read_buf;

use crate::{
    body::{Body, BoxError},
    net::Io,
};

const SMALL_READ: usize = 4 * 1024;
const LARGE_READ: usize = 128 * 1024;

/// Writes `incoming` to `io`, and returns what `io` sends. Each direction ends apart from the other,
/// but a break in either, or dropping the body early, closes `io` altogether.
pub fn splice<T: Io>(io: T, incoming: Body) -> Body {
    let (reader, writer) = tokio::io::split(io);
    let writing = tokio::spawn(write_all(incoming, writer));
    Body::new(Outgoing { reader, writing: Some(writing), read_size: SMALL_READ })
}

/// Fails only if `incoming` breaks. If `io` takes no more, what it has sent may still be unread.
async fn write_all<T: Io>(mut incoming: Body, mut io: WriteHalf<T>) -> Result<(), BoxError> {
    while let Some(frame) = incoming.frame().await {
        if let Ok(chunk) = frame?.into_data()
            && (io.write_all(&chunk).await.is_err() || io.flush().await.is_err())
        {
            return Ok(());
        }
    }
    let _ = io.shutdown().await;
    Ok(())
}

struct Outgoing<T> {
    reader: ReadHalf<T>,
    /// Gone once it has ended, or may outlive this half.
    writing: Option<JoinHandle<Result<(), BoxError>>>,
    read_size: usize,
}

impl<T: Io> http_body::Body for Outgoing<T> {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        if let Some(writing) = &mut self.writing
            && let Poll::Ready(outcome) = Pin::new(writing).poll(cx)
        {
            self.writing = None;
            outcome??;
        }
        // Allocated for each read, so that an idle session holds no buffer.
        let mut chunk = BytesMut::with_capacity(self.read_size);
        let length = match ready!(poll_read_buf(Pin::new(&mut self.reader), cx, &mut chunk)) {
            // Many peers end TLS without a close_notify. The protocols inside frame their own messages.
            Err(error) if error.kind() == std::io::ErrorKind::UnexpectedEof => 0,
            read => read?,
        };
        if length == 0 {
            self.writing = None;
            return Poll::Ready(None);
        }
        self.read_size = (length * 2).clamp(SMALL_READ, LARGE_READ);
        Poll::Ready(Some(Ok(Frame::data(chunk.freeze()))))
    }
}

impl<T> Drop for Outgoing<T> {
    fn drop(&mut self) {
        if let Some(writing) = &self.writing {
            writing.abort();
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::stream;
    use http_body_util::StreamBody;
    use tokio::io::{AsyncReadExt, duplex};

    use super::*;
    use crate::body;

    #[tokio::test]
    async fn each_direction_outlives_the_other() {
        let (near, mut far) = duplex(64);
        let outgoing = splice(near, body::full("question"));
        let mut question = String::new();
        far.read_to_string(&mut question).await.unwrap();
        assert_eq!(question, "question");
        far.write_all(b"answer").await.unwrap();
        drop(far);
        assert_eq!(outgoing.collect().await.unwrap().to_bytes(), "answer");
    }

    #[tokio::test]
    async fn a_break_on_the_way_in_breaks_the_way_out() {
        let (near, _far) = duplex(64);
        let broken = StreamBody::new(stream::iter([Err::<Frame<Bytes>, BoxError>("reset".into())]));
        let outgoing = splice(near, Body::new(broken));
        assert_eq!(outgoing.collect().await.unwrap_err().to_string(), "reset");
    }
}
