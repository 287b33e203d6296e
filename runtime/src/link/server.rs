//! The end of a link that answers streams.

use std::{future::poll_fn, pin::pin, task::Poll, time::Duration};

use bytes::Bytes;
use futures::FutureExt;
use h2::server::SendResponse;
use http::{Method, Request, Response};
use http_body::Body as _;
use spokewire_proto::http2::{self, Limits};

use super::{
    budget::Budget,
    driver::{Driver, LinkError, Vigil},
    inflow, outflow,
};
use crate::{
    body::Body,
    net::{Cork, Tls},
};

/// How long the other end gets to read what is left and close.
const LINGER: Duration = Duration::from_secs(10);

/// Answers each stream in a task of its own, until the other end leaves. Once `closing` ends, it takes
/// no new streams and returns after the last. Dropping the future cuts every stream.
pub async fn serve<F>(
    io: Tls,
    limits: Limits,
    budget: &Budget,
    closing: impl Future<Output = ()>,
    handler: impl Fn(Request<Body>) -> F,
) -> Result<(), LinkError>
where
    F: Future<Output = Response<Body>> + Send + 'static,
{
    let mut cork = Cork::new(io);
    let handshake = Box::pin(http2::server(limits).handshake(cork.clone()));
    let mut connection = Box::new(first_frames(handshake, &cork).await?);
    let vigil = if limits.is_authenticated() { Vigil::Listens } else { Vigil::Patient };
    let mut driver = Driver::new(
        cork.clone(),
        budget.open_ledger(limits.is_authenticated()),
        connection.ping_pong(),
        vigil,
    );
    let mut closing = pin!(closing.fuse());
    poll_fn(|cx| {
        if closing.poll_unpin(cx).is_ready() {
            connection.graceful_shutdown();
        }
        while let Poll::Ready(accepted) = connection.poll_accept(cx)? {
            let Some((request, respond)) = accepted else { return Poll::Ready(Ok::<_, LinkError>(())) };
            let (head_only, owner) =
                (request.method() == Method::HEAD, driver.ledger.owner_of(request.headers()));
            let response = handler(request.map(|stream| inflow::body(stream, &driver.ledger, owner, None)));
            tokio::spawn(answer(Box::pin(response), respond, head_only));
        }
        driver.upkeep(cx, |window| connection.set_initial_window_size(window))?;
        Poll::Pending
    })
    .await?;
    // The last answer may still be on its way. If the socket were closed now, the reader's next window update
    // would have the kernel reset the connection and drop the rest.
    let _ = tokio::time::timeout(LINGER, tokio::io::copy(&mut cork, &mut tokio::io::sink())).await;
    Ok(())
}

/// Some clients wait for the server's settings before they send their own.
async fn first_frames<T>(
    mut handshake: impl Future<Output = Result<T, h2::Error>> + Unpin,
    cork: &Cork,
) -> Result<T, LinkError> {
    let exchange = poll_fn(|cx| {
        let done = handshake.poll_unpin(cx)?;
        let _ = cork.poll_uncork(cx)?;
        done.map(Ok)
    });
    tokio::time::timeout(http2::SILENCE_LIMIT, exchange).await.map_err(|_| LinkError::Silent)?
}

async fn answer(
    mut response: impl Future<Output = Response<Body>> + Unpin,
    mut respond: SendResponse<Bytes>,
    head_only: bool,
) {
    let unless_cancelled = poll_fn(|cx| match response.poll_unpin(cx) {
        Poll::Ready(response) => Poll::Ready(Some(response)),
        Poll::Pending => respond.poll_reset(cx).map(|_| None),
    });
    let Some((head, body)) = unless_cancelled.await.map(Response::into_parts) else { return };
    // A watch may stay open for hours, and need not keep the handler's memory.
    drop(response);
    let bodiless = head_only || body.is_end_stream();
    match respond.send_response(Response::from_parts(head, ()), bodiless) {
        Ok(stream) if !bodiless => outflow::send(body, stream).await,
        Ok(_) => {}
        Err(error) => tracing::debug!(%error, "could not answer a stream"),
    }
}
