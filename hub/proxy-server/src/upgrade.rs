//! Carries an HTTP/1.1 connection over a stream once it has switched protocols.

use std::mem;

use futures::{TryStreamExt, stream};
use http::{Request, Response, header};
use http_body_util::{BodyStream, StreamBody};
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use spokewire_runtime::{
    body::{self, Body, BoxError},
    forward,
};
use tokio::sync::oneshot;
use tokio_util::task::TaskTracker;

pub struct Upgrade {
    switched: OnUpgrade,
    from_caller: oneshot::Sender<Body>,
}

impl Upgrade {
    /// Makes the request's body what the caller will send after the switch. None if the connection cannot switch.
    pub fn prepare(request: &mut Request<Body>) -> Option<Self> {
        let switched = request.extensions_mut().remove()?;
        // kubectl's SPDY request says 0, which HTTP/2 would hold the stream to.
        request.headers_mut().remove(header::CONTENT_LENGTH);
        let (from_caller, later) = oneshot::channel();
        // If the spoke declines, the body just ends, so that its answer gets through.
        let later = stream::once(async {
            Ok::<_, BoxError>(BodyStream::new(later.await.unwrap_or_else(|_| body::empty())))
        });
        *request.body_mut() = Body::new(StreamBody::new(later.try_flatten()));
        Some(Self { switched, from_caller })
    }

    /// Takes the body of the spoke's answer, and writes it to the caller after the switch.
    pub fn complete(self, response: &mut Response<Body>, open: &TaskTracker) {
        let from_spoke = mem::replace(response.body_mut(), body::empty());
        let (for_writing, for_reading) = (open.token(), open.token());
        tokio::spawn(async move {
            let Ok(io) = self.switched.await else { return };
            let from_caller = forward::splice(TokioIo::new(io), body::guarded(from_spoke, for_writing));
            let _ = self.from_caller.send(body::guarded(from_caller, for_reading));
        });
    }
}
