//! Calls to an [`Origin`](super::Origin) that tell a visible failure from a wrong answer.

use anyhow::{Context, Result, bail, ensure};
use bytes::Bytes;
use futures::{StreamExt, stream};
use http::{Request, Response, header};
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::{
    body::{Frame, Incoming},
    upgrade::Upgraded,
};
use hyper_util::rt::TokioIo;
use serde_json::Value;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::Pattern;
use crate::{Caller, Connection, Reply, unique};

/// What no fault may cause: a caller was told something untrue.
#[derive(Debug)]
pub struct Wrong(pub String);

impl std::fmt::Display for Wrong {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

/// One connection, for calls to one spoke.
pub struct Checked {
    pub connection: Connection,
    spoke: String,
}

impl Caller {
    pub async fn checked(&self, spoke: &str) -> Result<Checked> {
        Ok(Checked { connection: self.connect().await?, spoke: spoke.to_owned() })
    }

    /// An upgraded connection, as exec has.
    pub async fn echo(&self, spoke: &str) -> Result<Echo> {
        let request = Request::get(format!("/{spoke}/echo"))
            .header(header::CONNECTION, "Upgrade")
            .header(header::UPGRADE, "echo");
        let response = with_status(self.http1().open(request.body("")?).await?, 101).await?;
        let (mut io, mut greeting) =
            (TokioIo::new(hyper::upgrade::on(response).await?), vec![0; spoke.len()]);
        io.read_exact(&mut greeting).await?;
        ensure!(greeting == spoke.as_bytes(), Wrong(format!("{} answered", greeting.escape_ascii())));
        Ok(Echo(io))
    }
}

impl Checked {
    /// Returns at the headers of a 200.
    pub async fn open(&mut self, path: &str) -> Result<Incoming> {
        let request = Request::get(format!("/{}{path}", self.spoke)).body(Full::default())?;
        Ok(with_status(self.connection.open(request).await?, 200).await?.into_body())
    }

    /// The unread body, and what it should hold.
    pub async fn begin_download(&mut self, length: usize) -> Result<(Incoming, Pattern)> {
        let name = unique("download");
        Ok((self.open(&format!("/bytes/{name}/{length}")).await?, Pattern::new(&self.spoke, &name, length)))
    }

    pub async fn download(&mut self, length: usize) -> Result<()> {
        let (body, pattern) = self.begin_download(length).await?;
        pattern.expect_body(body).await
    }

    /// Under a name that no other write has.
    pub async fn write(&mut self, length: usize) -> Result<()> {
        let (spoke, name) = (&self.spoke, unique("write"));
        let chunks = stream::iter(Pattern::new(spoke, &name, length)).map(|chunk| Ok(Frame::data(chunk)));
        let request =
            Request::post(format!("/{spoke}/writes/{name}/{length}")).body(StreamBody::new(chunks))?;
        let text = Reply::read(self.connection.open(request).await?).await?.with_status(200)?.text();
        ensure!(text == format!("{spoke} {name}"), Wrong(format!("the write {name} was answered {text:?}")));
        Ok(())
    }

    pub async fn watch(&mut self, events: usize) -> Result<Events> {
        let body = self.open(&format!("/events/{events}?watch=true")).await?;
        Ok(Events { body, unparsed: Vec::new(), spoke: self.spoke.clone(), seen: 0 })
    }
}

async fn with_status(response: Response<Incoming>, status: u16) -> Result<Response<Incoming>> {
    if response.status() == status {
        return Ok(response);
    }
    let reply = Reply::read(response).await?;
    bail!("{} in place of {status}: {}", reply.status, reply.text())
}

pub struct Events {
    body: Incoming,
    unparsed: Vec<u8>,
    spoke: String,
    seen: usize,
}

impl Events {
    /// Waits for the next event. False if the watch has ended cleanly, between two.
    pub async fn advance(&mut self) -> Result<bool> {
        loop {
            let mut values = serde_json::Deserializer::from_slice(&self.unparsed).into_iter::<Value>();
            if let Some(Ok(event)) = values.next() {
                let in_order = event["spoke"] == *self.spoke && event["number"] == self.seen;
                ensure!(in_order, Wrong(format!("event {} was {event}", self.seen)));
                self.unparsed.drain(..values.byte_offset());
                self.seen += 1;
                return Ok(true);
            }
            let Some(frame) = self.body.frame().await else {
                let rest = self.unparsed.trim_ascii().escape_ascii().to_string();
                ensure!(rest.is_empty(), Wrong(format!("a watch ended cleanly after {rest}")));
                return Ok(false);
            };
            self.unparsed.extend_from_slice(&frame?.into_data().unwrap_or_default());
        }
    }

    pub async fn finish(mut self) -> Result<()> {
        while self.advance().await? {}
        Ok(())
    }
}

pub struct Echo(TokioIo<Upgraded>);

impl Echo {
    /// Sends this many bytes, and reads them back.
    pub async fn exchange(&mut self, length: usize) -> Result<()> {
        let mut pattern = Pattern::new("", &unique("echo"), length);
        for chunk in pattern.clone().collect::<Vec<Bytes>>() {
            let mut echoed = vec![0; chunk.len()];
            self.0.write_all(&chunk).await?;
            self.0.flush().await?;
            self.0.read_exact(&mut echoed).await.context("the session has ended")?;
            pattern.expect(&echoed)?;
        }
        Ok(())
    }
}
