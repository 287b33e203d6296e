//! Runs tonic's generated clients and servers over links, where its own transport does not fit.

use std::{
    convert::Infallible,
    task::{Context, Poll},
};

use futures::future::BoxFuture;
use http::{Request, Response, uri::PathAndQuery};
use spokewire_proto::stream::Kind;
use tower::{Service, ServiceExt};

use crate::{
    body::{self, Body, BoxError},
    link,
};

/// Whatever can carry a request to the other end.
pub trait Carrier: Clone + Send + 'static {
    fn carry(&self, request: Request<Body>) -> impl Future<Output = Result<Response<Body>, BoxError>> + Send;
}

impl Carrier for link::Client {
    async fn carry(&self, request: Request<Body>) -> Result<Response<Body>, BoxError> {
        Ok(self.open().ok_or("the link is closed")?.send(request).await?)
    }
}

/// What a generated client is built on.
#[derive(Clone)]
pub struct Channel<C = link::Client>(pub C);

impl<C: Carrier> Service<Request<tonic::body::Body>> for Channel<C> {
    type Response = Response<tonic::body::Body>;
    type Error = BoxError;
    type Future = BoxFuture<'static, Result<Self::Response, BoxError>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, mut request: Request<tonic::body::Body>) -> Self::Future {
        let path = request.uri().path_and_query().cloned().unwrap_or(PathAndQuery::from_static("/"));
        *request.uri_mut() = Kind::Control.uri(path);
        let carrier = self.0.clone();
        Box::pin(
            async move { Ok(carrier.carry(request.map(body::boxed)).await?.map(tonic::body::Body::new)) },
        )
    }
}

/// Has a generated server answer one call.
pub async fn answer<S>(server: S, request: Request<Body>) -> Response<Body>
where
    S: Service<Request<tonic::body::Body>, Response = Response<tonic::body::Body>, Error = Infallible>,
{
    let Ok(response) = server.oneshot(request.map(tonic::body::Body::new)).await;
    response.map(body::boxed)
}
