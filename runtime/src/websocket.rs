//! A byte stream inside a WebSocket, for a tunnel that must cross something that speaks only HTTP.
//!
//! It grants nothing: the tunnel's own mutual TLS runs inside.

mod carrier;

use std::io;

use carrier::Carrier;
use http::{HeaderValue, Request, Response, StatusCode, Uri, header};
use hyper::{body::Incoming, server::conn::http1, service::service_fn, upgrade::OnUpgrade};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::net::TcpStream;
use tokio_tungstenite::{
    WebSocketStream,
    tungstenite::{self, handshake::server::create_response_with_body, protocol::Role},
};

use crate::{
    body::{self, Body, BoxError},
    net::Io,
    status,
};

/// The first byte of every TLS connection.
const TLS_HANDSHAKE: u8 = 0x16;
const MAX_HEADER_BYTES: usize = 32 * 1024;

/// Asks for a WebSocket at `url` over `io`.
pub async fn connect(io: impl Io, url: &Uri) -> Result<Box<dyn Io>, BoxError> {
    match tokio_tungstenite::client_async_with_config(url, io, Some(carrier::config())).await {
        Ok((socket, _)) => Ok(Box::new(Carrier::new(socket))),
        Err(tungstenite::Error::Http(response)) => {
            Err(format!("it answered {} and did not switch to a WebSocket", response.status()).into())
        }
        Err(error) => Err(error.into()),
    }
}

/// A connection that becomes a WebSocket once its response has been sent.
pub struct Accepted(OnUpgrade);

impl Accepted {
    pub async fn open(self) -> io::Result<Box<dyn Io>> {
        let io = TokioIo::new(self.0.await.map_err(io::Error::other)?);
        let socket = WebSocketStream::from_raw_socket(io, Role::Server, Some(carrier::config())).await;
        Ok(Box::new(Carrier::new(socket)))
    }
}

/// The response to send, and the connection if the request did ask for a WebSocket.
pub fn accept<B>(mut request: Request<B>) -> (Response<Body>, Option<Accepted>) {
    if let Ok(response) = create_response_with_body(&request, body::empty) {
        return (response, Some(Accepted(hyper::upgrade::on(&mut request))));
    }
    let message = "agents open a WebSocket here; whatever is in front must pass HTTP/1.1 upgrades";
    let mut response = status::response(StatusCode::UPGRADE_REQUIRED, message);
    response.headers_mut().insert(header::UPGRADE, HeaderValue::from_static("websocket"));
    (response, None)
}

/// The socket itself if it starts with TLS, and otherwise the WebSocket that it asks for in plain HTTP.
pub async fn unwrap_if_http(socket: TcpStream) -> io::Result<Box<dyn Io>> {
    let mut first = [TLS_HANDSHAKE];
    socket.peek(&mut first).await?;
    if first == [TLS_HANDSHAKE] {
        return Ok(Box::new(socket));
    }
    let accepted = Mutex::new(None);
    let answer = service_fn(|request: Request<Incoming>| {
        let response;
        (response, *accepted.lock()) = accept(request);
        std::future::ready(io::Result::Ok(response))
    });
    let mut builder = http1::Builder::new();
    let connection = builder.max_buf_size(MAX_HEADER_BYTES).serve_connection(TokioIo::new(socket), answer);
    connection.with_upgrades().await.map_err(io::Error::other)?;
    accepted.into_inner().ok_or_else(|| io::Error::other("no WebSocket was asked for"))?.open().await
}
