//! What is measured.

use std::time::Duration;

use anyhow::Result;
use serde::Serialize;

use crate::{
    load::{self, Client, Load},
    stand::{Route, Setup, Stand},
    usage,
};

pub struct Scenario {
    pub name: &'static str,
    pub title: &'static str,
    pub setup: Setup,
    pub figure: Figure,
    load: Load,
    beside: Beside,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
pub enum Figure {
    #[serde(rename = "requests/s")]
    Rate,
    #[serde(rename = "MB/s")]
    Throughput,
    #[serde(rename = "p50 ms")]
    Median,
    #[serde(rename = "p99 ms")]
    Tail,
}

/// What else goes over the route meanwhile.
#[derive(Clone, Copy)]
enum Beside {
    Nothing,
    StoppedReaders(usize),
    Download,
}

const fn get(path: &'static str, connections: u32) -> Load {
    Load { path, connections, client: Client::KeepAlive }
}

const SMALL: Load = get("/1KiB", 32);
const ONE_SMALL: Load = get("/1KiB", 1);
const MEDIUM: Load = get("/1MiB", 8);
const LARGE: Load = get("/256MiB", 1);

const fn scenario(
    name: &'static str,
    title: &'static str,
    setup: Setup,
    figure: Figure,
    load: Load,
) -> Scenario {
    Scenario { name, title, setup, figure, load, beside: Beside::Nothing }
}

pub const SCENARIOS: &[Scenario] = {
    use Figure::*;
    use Setup::*;
    &[
        scenario("latency", "1 KiB GET, 1 client", Api, Median, ONE_SMALL),
        scenario("small", "1 KiB GET, 32 clients", Api, Rate, SMALL),
        scenario("large", "256 MiB GET", Api, Throughput, LARGE),
        scenario("medium", "1 MiB GET, 8 clients", Api, Throughput, MEDIUM),
        scenario("service-latency", "Service: 1 KiB GET, 1 client", Service, Median, ONE_SMALL),
        scenario("service-small", "Service: 1 KiB GET, 32 clients", Service, Rate, SMALL),
        scenario("service-large", "Service: 256 MiB GET", Service, Throughput, LARGE),
        scenario("service-medium", "Service: 1 MiB GET, 8 clients", Service, Throughput, MEDIUM),
        scenario("connect-latency", "CONNECT: 1 KiB GET, 1 client", Connect, Median, ONE_SMALL),
        scenario("connect-small", "CONNECT: 1 KiB GET, 32 clients", Connect, Rate, SMALL),
        scenario("connect-large", "CONNECT: 256 MiB GET", Connect, Throughput, LARGE),
        scenario("connect-medium", "CONNECT: 1 MiB GET, 8 clients", Connect, Throughput, MEDIUM),
        scenario("list", "40 KiB GET, 16 clients", Api, Rate, get("/40KiB", 16)),
        scenario(
            "h2-small",
            "HTTP/2: 1 KiB GET, 4 clients of 8 streams",
            Api,
            Rate,
            Load { client: Client::Http2(8), ..get("/1KiB", 4) },
        ),
        scenario(
            "h2-medium",
            "HTTP/2: 1 MiB GET, 8 streams",
            Api,
            Throughput,
            Load { client: Client::Http2(8), ..get("/1MiB", 1) },
        ),
        scenario(
            "upload",
            "1 MiB PUT, 8 clients",
            Api,
            Throughput,
            Load { client: Client::Upload(1 << 20), ..get("/upload/file", 8) },
        ),
        scenario(
            "handshake",
            "A new connection per request, 8 clients",
            Api,
            Rate,
            Load { client: Client::Reconnect, ..get("/1KiB", 8) },
        ),
        scenario(
            "callers",
            "1 KiB GET, 32 clients, 1,000 callers",
            Api,
            Rate,
            Load { client: Client::ManyCallers, ..SMALL },
        ),
        scenario("forwarded-small", "Via a second replica: 1 KiB GET, 32 clients", Forwarded, Rate, SMALL),
        scenario("forwarded-large", "Via a second replica: 256 MiB GET", Forwarded, Throughput, LARGE),
        scenario("far-latency", "50 ms round trip: 1 KiB GET", Far, Median, ONE_SMALL),
        scenario("far-large", "50 ms round trip: 256 MiB GET", Far, Throughput, LARGE),
        scenario("tail", "1 KiB GET, 1 client", Api, Tail, ONE_SMALL),
        Scenario {
            beside: Beside::StoppedReaders(200),
            ..scenario("stalled", "1 KiB GET beside 200 stopped readers", Api, Tail, ONE_SMALL)
        },
        Scenario {
            beside: Beside::Download,
            ..scenario("mixed", "1 KiB GET beside a download", Api, Median, ONE_SMALL)
        },
    ]
};

#[derive(Clone)]
pub struct Sample {
    pub figure: f64,
    /// What the route's proxies used: microseconds for each request, or for a throughput seconds for each GB.
    pub cpu: f64,
    /// Each proxy's resident memory at the end, in MiB.
    pub memory: Vec<f64>,
}

impl Scenario {
    pub async fn run(&self, stand: &Stand, route: &Route, duration: Duration) -> Result<Sample> {
        let _stopped = match self.beside {
            Beside::StoppedReaders(count) => load::stop_readers(stand, route, LARGE.path, count).await?,
            _ => Vec::new(),
        };
        if self.load.client == Client::ManyCallers {
            // Otherwise a run would mostly measure how fast the API server reviews new tokens.
            self.load.run(stand, route, duration).await?;
        }
        let download = async {
            match self.beside {
                Beside::Download => LARGE.run(stand, route, duration).await.map(drop),
                _ => Ok(()),
            }
        };
        let before = usage::cpu_seconds(&route.pids)?;
        let (outcome, ()) = tokio::try_join!(self.load.run(stand, route, duration), download)?;
        let cpu = usage::cpu_seconds(&route.pids)? - before;
        Ok(Sample {
            figure: match self.figure {
                Figure::Rate => outcome.requests / outcome.seconds,
                Figure::Throughput => outcome.bytes / outcome.seconds / 1e6,
                Figure::Median => outcome.median_us / 1e3,
                Figure::Tail => outcome.tail_us / 1e3,
            },
            cpu: cpu
                / if self.figure == Figure::Throughput {
                    outcome.bytes / 1e9
                } else {
                    outcome.requests / 1e6
                },
            memory: route.resident_mib()?,
        })
    }
}
