//! Ends a Kubernetes watch where its client can resume: between two events.

use std::{
    pin::Pin,
    task::{Context, Poll, ready},
};

use bytes::Bytes;
use http::{Request, Response, StatusCode, header};
use http_body::Frame;
use spokewire_proto::stream::{SERVICE, UPGRADE};
use tokio_util::sync::{CancellationToken, WaitForCancellationFutureOwned};

use crate::body::{Body, BoxError};

/// Whether a stream's request is a watch on the spoke's API.
pub fn is_watch<B>(request: &Request<B>) -> bool {
    let asks =
        |query: &str| query.split('&').any(|pair| matches!(pair, "watch=true" | "watch=1" | "watch=True"));
    request.uri().query().is_some_and(asks)
        && ![SERVICE, UPGRADE].iter().any(|name| request.headers().contains_key(name))
}

/// Ends the watch cleanly at the first boundary after `cutoff`. Where the framing is unknown it leaves
/// the body alone, to break visibly when the process ends.
pub fn end_between_events(response: Response<Body>, cutoff: &CancellationToken) -> Response<Body> {
    let headers = response.headers();
    if response.status() != StatusCode::OK || headers.contains_key(header::CONTENT_ENCODING) {
        return response;
    }
    let position = match headers.get(header::CONTENT_TYPE).map(|value| value.as_bytes()) {
        Some(kind) if kind.starts_with(b"application/json") => {
            Position::Json { depth: 0, text: Text::Outside }
        }
        Some(b"application/vnd.kubernetes.protobuf;stream=watch") => Position::Length { read: 0, length: 0 },
        _ => return response,
    };
    // A child has its own lock, which spares all watches from sharing one.
    let cutoff = Box::pin(cutoff.child_token().cancelled_owned());
    response.map(|body| Body::new(Watch { body, position, cutoff }))
}

/// Where a watch's body is within an event.
enum Position {
    /// Events are JSON objects, which `?pretty` spreads over several lines.
    Json {
        depth: usize,
        text: Text,
    },
    /// Events are protobuf messages, each behind a 32-bit length. This is within that length.
    Length {
        read: u8,
        length: u32,
    },
    Message {
        left: u32,
    },
}

enum Text {
    Outside,
    Inside,
    Escaped,
}

impl Position {
    fn is_between_events(&self) -> bool {
        matches!(self, Self::Json { depth: 0, .. } | Self::Length { read: 0, .. })
    }

    fn advance(&mut self, byte: u8) {
        match self {
            Self::Json { depth, text } => match (&text, byte) {
                (Text::Escaped, _) | (Text::Outside, b'"') => *text = Text::Inside,
                (Text::Inside, b'\\') => *text = Text::Escaped,
                (Text::Inside, b'"') => *text = Text::Outside,
                (Text::Outside, b'{') => *depth += 1,
                (Text::Outside, b'}') => *depth = depth.saturating_sub(1),
                _ => {}
            },
            Self::Length { read, length } => {
                (*read, *length) = (*read + 1, *length << 8 | u32::from(byte));
                if *read == 4 {
                    *self = Self::Message { left: *length };
                }
            }
            Self::Message { left } => *left -= 1,
        }
        if let Self::Message { left: 0 } = self {
            *self = Self::Length { read: 0, length: 0 };
        }
    }
}

struct Watch {
    body: Body,
    position: Position,
    cutoff: Pin<Box<WaitForCancellationFutureOwned>>,
}

impl http_body::Body for Watch {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        let ending = self.cutoff.as_mut().poll(cx).is_ready();
        if ending && self.position.is_between_events() {
            return Poll::Ready(None);
        }
        let mut frame = ready!(Pin::new(&mut self.body).poll_frame(cx));
        if let Some(chunk) = frame.as_mut().and_then(|frame| frame.as_mut().ok()?.data_mut()) {
            let boundary = chunk.iter().position(|&byte| {
                self.position.advance(byte);
                ending && self.position.is_between_events()
            });
            chunk.truncate(boundary.map_or(chunk.len(), |last| last + 1));
        }
        Poll::Ready(frame)
    }
}

#[cfg(test)]
mod tests {
    use futures::{StreamExt, stream};
    use http_body_util::{BodyExt, StreamBody};

    use super::*;

    /// What a client reads if the cutoff comes after `first`.
    async fn read(content_type: &str, first: &'static [u8], second: &'static [u8]) -> Vec<u8> {
        let chunks = [first, second].map(|chunk| Ok::<_, BoxError>(Frame::data(Bytes::from(chunk))));
        let body = Body::new(StreamBody::new(stream::iter(chunks).chain(stream::pending())));
        let response = Response::builder().header(header::CONTENT_TYPE, content_type).body(body).unwrap();
        let cutoff = CancellationToken::new();
        let mut body = end_between_events(response, &cutoff).into_body();
        let head = body.frame().await.unwrap().unwrap().into_data().unwrap();
        cutoff.cancel();
        [head, body.collect().await.unwrap().to_bytes()].concat()
    }

    #[tokio::test]
    async fn finishes_the_json_event_that_has_begun() {
        let read =
            read("application/json", b"{\"a\":1}\n{\n\"b\":\"}\\\"", b"}\",\"c\":{}\n}\n{\"d\":2}\n").await;
        assert_eq!(read, b"{\"a\":1}\n{\n\"b\":\"}\\\"}\",\"c\":{}\n}");
    }

    #[tokio::test]
    async fn ends_at_once_between_events() {
        assert_eq!(read("application/json", b"{}\n", b"{}\n").await, b"{}\n");
    }

    #[tokio::test]
    async fn finishes_the_protobuf_event_that_has_begun() {
        let kind = "application/vnd.kubernetes.protobuf;stream=watch";
        assert_eq!(read(kind, b"\0\0\0\x01a\0\0", b"\0\x02bc\0\0\0\x01d").await, b"\0\0\0\x01a\0\0\0\x02bc");
    }
}
