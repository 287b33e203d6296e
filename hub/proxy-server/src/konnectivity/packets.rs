//! konnectivity's gRPC mode. A call carries one connection, as its clients use it, so one slow reader
//! holds up no other.

use std::{pin::pin, sync::Arc, time::Duration};

use bytes::Bytes;
use futures::{StreamExt, stream::BoxStream};
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use spokewire_proto::konnectivity::{
    Closed, Data, Dial, Dialled, Packet,
    packet::{Kind, Payload},
    proxy_service_server::ProxyService,
};
use spokewire_runtime::body::{Body, BoxError};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Request, Response, Streaming};

use super::Client;

const CONNECTION_ID: i64 = 1;
/// How long what a client wrote before it closed may take to be read.
const LINGER: Duration = Duration::from_secs(30);

type Replies = mpsc::Sender<tonic::Result<Packet>>;

pub(super) struct Service(pub Arc<Client>);

#[tonic::async_trait]
impl ProxyService for Service {
    type ProxyStream = BoxStream<'static, tonic::Result<Packet>>;

    async fn proxy(&self, request: Request<Streaming<Packet>>) -> tonic::Result<Response<Self::ProxyStream>> {
        let (replies, outgoing) = mpsc::channel(1);
        tokio::spawn(self.0.hub.drain.callers.open.track_future(carry(
            self.0.clone(),
            request.into_inner(),
            replies,
        )));
        Ok(Response::new(ReceiverStream::new(outgoing).boxed()))
    }
}

fn channel() -> (mpsc::Sender<Bytes>, Body) {
    let (sender, chunks) = mpsc::channel(1);
    (sender, Body::new(StreamBody::new(ReceiverStream::new(chunks).map(|chunk| Ok(Frame::data(chunk))))))
}

async fn reply(replies: &Replies, kind: Kind, payload: Payload) -> Option<()> {
    replies.send(Ok(Packet { kind: kind.into(), payload: Some(payload) })).await.ok()
}

async fn carry(client: Arc<Client>, mut incoming: Streaming<Packet>, replies: Replies) -> Option<()> {
    let Some(Payload::Dial(Dial { protocol, address, dial_id })) = incoming.message().await.ok()??.payload
    else {
        return replies
            .send(Err(tonic::Status::invalid_argument("a call must begin with a dial")))
            .await
            .ok();
    };
    let answer = |error: String| {
        let connection_id = if error.is_empty() { CONNECTION_ID } else { 0 };
        reply(&replies, Kind::Dialled, Payload::Dialled(Dialled { error, connection_id, dial_id }))
    };
    if !matches!(protocol.as_str(), "tcp" | "tcp4" | "tcp6") {
        return answer("only TCP can be dialled".to_owned()).await;
    }
    let (to_spoke, body) = channel();
    let dial = client.dial(&address, body);
    let mut from_spoke = tokio::select! {
        dialled = dial => match dialled {
            Ok(body) => body,
            Err(failed) => return answer(failed.message).await,
        },
        // A client that gives up ends the call.
        () = replies.closed() => return None,
    };
    answer(String::new()).await?;

    let closed = |error| {
        reply(&replies, Kind::Closed, Payload::Closed(Closed { error, connection_id: CONNECTION_ID }))
    };
    let upward = tokio::select! {
        ended = downward(&mut from_spoke, &replies) => return closed(ended.err().map(|it| it.to_string()).unwrap_or_default()).await,
        upward = upward(&mut incoming, to_spoke, &replies) => upward,
    };
    upward?;
    closed(String::new()).await;
    drop(replies);
    // Dropping the stream now would reset it, and lose what the client wrote last.
    let mut rest = pin!(async { while let Some(Ok(_)) = from_spoke.frame().await {} });
    tokio::time::timeout(LINGER, &mut rest).await.ok()
}

async fn downward(from_spoke: &mut Body, replies: &Replies) -> Result<(), BoxError> {
    while let Some(frame) = from_spoke.frame().await {
        // The Go client takes an empty packet for the end.
        if let Some(data) = frame?.into_data().ok().filter(|data| !data.is_empty()) {
            let packet = Payload::Data(Data { connection_id: CONNECTION_ID, error: String::new(), data });
            reply(replies, Kind::Data, packet).await.ok_or("the client is gone")?;
        }
    }
    Ok(())
}

/// Ends with something when the client closes the connection, and with nothing when the call breaks.
async fn upward(
    incoming: &mut Streaming<Packet>,
    to_spoke: mpsc::Sender<Bytes>,
    replies: &Replies,
) -> Option<()> {
    while let Some(packet) = incoming.message().await.ok()? {
        match packet.payload {
            // If the spoke takes no more, what it has sent is still to be read.
            Some(Payload::Data(Data { data, .. })) => _ = to_spoke.send(data).await,
            Some(Payload::Close(_) | Payload::Abandon(_)) => return Some(()),
            Some(Payload::Dial(Dial { dial_id, .. })) => {
                let error = "a call carries one connection".to_owned();
                reply(replies, Kind::Dialled, Payload::Dialled(Dialled { error, connection_id: 0, dial_id }))
                    .await?;
            }
            _ => {}
        }
    }
    // The client has only stopped writing.
    drop(to_spoke);
    replies.closed().await;
    None
}
