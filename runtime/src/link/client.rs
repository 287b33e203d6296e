//! The end of a link that starts streams.

use std::{
    future::poll_fn,
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    task::{Context, Poll, Waker},
    time::Duration,
};

use bytes::Bytes;
use h2::client::SendRequest;
use http::{Request, Response};
use http_body::Body as _;
use spokewire_proto::http2;
use tokio_util::task::AbortOnDropHandle;

use super::{
    budget::{Budget, Ledger},
    driver::{Driver, LinkError, Vigil},
    inflow, outflow,
};
use crate::{
    body::Body,
    net::{Cork, Tls},
};

/// Stream ids end at 2^31. Past this one, there is ample time to replace the link.
const WORN_STREAM_ID: u32 = 1 << 30;

#[derive(Clone)]
pub struct Client(Arc<Shared>);

struct Shared {
    streams: SendRequest<Bytes>,
    ledger: Arc<Ledger>,
    round_trip: Arc<AtomicU64>,
    worn: tokio::sync::Notify,
}

/// The link works while the returned future is polled. Dropping that cuts every stream.
pub async fn connect(
    io: Tls,
    budget: &Budget,
) -> Result<(Client, impl Future<Output = Result<(), LinkError>> + Send + Unpin + use<>), LinkError> {
    let cork = Cork::new(io);
    let (streams, connection) = http2::client().handshake(cork.clone()).await?;
    let mut connection = Box::new(connection);
    let ledger = budget.open_ledger(true);
    let mut driver = Driver::new(cork, ledger.clone(), connection.ping_pong(), Vigil::Pings);
    let shared = Shared { streams, ledger, round_trip: driver.round_trip.clone(), worn: Default::default() };
    let running = poll_fn(move |cx| {
        if Pin::new(&mut *connection).poll(cx)?.is_ready() {
            return Poll::Ready(Ok(()));
        }
        driver.upkeep(cx, |window| connection.set_initial_window_size(window))?;
        Poll::Pending
    });
    Ok((Client(Arc::new(shared)), running))
}

/// The chance to start one stream, on a link that was open a moment ago.
pub struct Opening {
    streams: SendRequest<Bytes>,
    link: Arc<Shared>,
}

impl Opening {
    /// Dropping the future, or the response's body before its end, cancels the stream.
    pub fn send(mut self, request: Request<Body>) -> impl Future<Output = Result<Response<Body>, h2::Error>> {
        let (head, body) = request.into_parts();
        let (bodiless, owner) = (body.is_end_stream(), self.link.ledger.owner_of(&head.headers));
        let started =
            self.streams.send_request(Request::from_parts(head, ()), bodiless).map(|(response, stream)| {
                (
                    response,
                    (!bodiless).then(|| AbortOnDropHandle::new(tokio::spawn(outflow::send(body, stream)))),
                )
            });
        let link = self.link;
        async move {
            let (response, sender) = started?;
            if response.stream_id().as_u32() > WORN_STREAM_ID {
                link.worn.notify_one();
            }
            let response = response.await?;
            inflow::check_size(response.headers())?;
            Ok(response.map(|stream| inflow::body(stream, &link.ledger, owner, sender)))
        }
    }
}

impl Client {
    /// `None` once the link is closed.
    pub fn open(&self) -> Option<Opening> {
        // A fresh handle has no stream waiting to start, so it is either ready or closed.
        let mut streams = self.0.streams.clone();
        let ready = streams.poll_ready(&mut Context::from_waker(Waker::noop()));
        matches!(ready, Poll::Ready(Ok(()))).then(|| Opening { streams, link: self.0.clone() })
    }

    /// Ends when the link has used so many stream ids that it should be replaced.
    pub async fn worn(&self) {
        self.0.worn.notified().await;
    }

    /// As last measured. Zero before the first answer.
    pub fn round_trip(&self) -> Duration {
        Duration::from_nanos(self.0.round_trip.load(Relaxed))
    }
}
