//! The mixed load. It is paced, since the run is about what goes wrong and not about speed.

use std::{sync::Arc, time::Duration};

use anyhow::{Result, ensure};
use http::{Request, header};
use http_body_util::Full;
use rand::{RngExt, SeedableRng, rngs::StdRng};
use serde_json::{Value, json};
use spokewire_tests::*;
use tokio::{
    task::JoinHandle,
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use crate::{
    report::Report,
    stand::{NAMEPLATE, Stand},
};

/// A call may meet one silent link, and its retry another.
const HANG: Duration = Duration::from_secs(90);
/// So that handshakes are part of the load.
const CALLS_PER_CONNECTION: u32 = 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Call {
    Read,
    Write,
    Watch,
    Download,
    Upload,
    Upgrade,
}

/// With the mean pause after each, in milliseconds.
const CALLS: [(Call, u64); 6] = [
    (Call::Read, 150),
    (Call::Write, 300),
    (Call::Watch, 300),
    (Call::Download, 2000),
    (Call::Upload, 2000),
    (Call::Upgrade, 300),
];

/// One worker for each kind of call to each spoke.
pub fn spawn(
    stand: &Arc<Stand>,
    report: &Arc<Report>,
    random: &mut StdRng,
    stop: &CancellationToken,
) -> Vec<JoinHandle<()>> {
    let mut workers = Vec::new();
    for spoke in &stand.spokes {
        let is_real = spoke.name == stand.real().name;
        for (call, pause) in CALLS.into_iter().filter(|(call, _)| !is_real || *call <= Call::Watch) {
            let (spoke, random) = (spoke.name.clone(), StdRng::from_rng(random));
            let worker = Worker { stand: stand.clone(), spoke, is_real, call, random, kept: None };
            let pause = if is_real { pause * 3 } else { pause };
            workers.push(tokio::spawn(worker.run(pause, report.clone(), stop.clone())));
        }
    }
    workers
}

struct Worker {
    stand: Arc<Stand>,
    spoke: String,
    is_real: bool,
    call: Call,
    random: StdRng,
    kept: Option<Checked>,
}

impl Worker {
    async fn run(mut self, pause: u64, report: Arc<Report>, stop: CancellationToken) {
        while !stop.is_cancelled() {
            let what = format!("{:?} on {}", self.call, self.spoke);
            match timeout(HANG, self.once()).await {
                Ok(Ok(bytes)) => report.succeeded(self.call, bytes),
                Ok(Err(error)) if error.is::<Wrong>() => report.violation(format!("{what}: {error}")),
                Ok(Err(error)) => report.failed(self.call, &error),
                Err(_) => report.violation(format!("{what} hung")),
            }
            self.kept.take_if(|_| self.random.random_ratio(1, CALLS_PER_CONNECTION));
            stop.run_until_cancelled(sleep(Duration::from_millis(self.random.random_range(0..pause * 2))))
                .await;
        }
    }

    /// Says how many bytes were checked.
    async fn once(&mut self) -> Result<usize> {
        let (small, large) =
            (self.random.random_range(0..32 << 10), self.random.random_range(1 << 20..8 << 20));
        let caller = &self.stand.caller.both_versions()[self.random.random_range(0..2)];
        if self.call == Call::Upgrade {
            let mut echo = caller.echo(&self.spoke).await?;
            for _ in 0..20 {
                echo.exchange(small).await?;
                sleep(Duration::from_millis(100)).await;
            }
            return Ok(small * 20);
        }
        let mut checked = match self.kept.take() {
            Some(kept) if !kept.connection.is_closed() => kept,
            _ => caller.checked(&self.spoke).await?,
        };
        let length = if matches!(self.call, Call::Download | Call::Upload) { large } else { small };
        let bytes = match self.call {
            _ if self.is_real => self.on_real(&mut checked.connection).await.map(|()| 0),
            Call::Watch => checked.watch(self.random.random_range(1..60)).await?.finish().await.map(|()| 0),
            Call::Read | Call::Download => checked.download(length).await.map(|()| length),
            _ => checked.write(length).await.map(|()| length),
        }?;
        self.kept = Some(checked);
        Ok(bytes)
    }

    async fn on_real(&self, connection: &mut Connection) -> Result<()> {
        let real = self.stand.real();
        let config_maps = real.path(&format!("/api/v1/namespaces/{}/configmaps", real.namespace));
        if self.call == Call::Write {
            let name = unique("write");
            let request = Request::post(config_maps).header(header::CONTENT_TYPE, "application/json");
            let request = request.body(Full::from(json!({"metadata": {"name": name}}).to_string()))?;
            let reply = Reply::read(connection.open(request).await?).await?;
            ensure!(reply.status != 409, Wrong(format!("{name} was created twice")));
            return reply.with_status(201).map(drop);
        }
        let (path, pointer) = match self.call {
            Call::Watch => {
                let query = format!("watch=true&timeoutSeconds=2&fieldSelector=metadata.name={NAMEPLATE}");
                (format!("{config_maps}?{query}"), "/object/data/spoke")
            }
            _ => (format!("{config_maps}/{NAMEPLATE}"), "/data/spoke"),
        };
        let reply = connection.get(&path).await?.with_status(200)?;
        for object in serde_json::Deserializer::from_slice(&reply.body).into_iter::<Value>() {
            let is_right =
                |it: Value| it.pointer(pointer) == Some(&json!(real.name)) || it["type"] == "ERROR";
            ensure!(object.is_ok_and(is_right), Wrong(format!("the answer was {}", reply.text())));
        }
        Ok(())
    }
}
