//! What a process holds, to tell whether it gives everything back.

use std::{fmt, fs, time::Duration};

use anyhow::{Context, Result, ensure};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

use crate::{Component, Hub, Must, SpokeBuilder, TestSpoke, within};

/// Longer than the Kubernetes client keeps an idle connection.
const SETTLING: Duration = Duration::from_secs(120);
/// Tunnels may have moved between replicas, and the process's own clients keep a few connections.
const SPARE_DESCRIPTORS: usize = 6;
const SPARE_TASKS: usize = 12;
/// The allocator keeps some freed pages.
const SPARE_MIB: usize = 32;

#[derive(Clone, Copy, Debug)]
pub struct Footprint {
    pub descriptors: usize,
    pub tasks: usize,
    /// Resident, without the program's own file.
    pub memory_mib: usize,
}

impl Footprint {
    /// The process must serve plain metrics.
    pub async fn of(process: &Component) -> Result<Self> {
        let pid = process.pid().with_context(|| format!("{} is not running", process.name))?;
        let descriptors = fs::read_dir(format!("/proc/{pid}/fd"))?.count();
        let status = fs::read_to_string(format!("/proc/{pid}/status"))?;
        let kib = status.lines().find_map(|line| line.strip_prefix("RssAnon:")?.split_whitespace().next());
        let memory_mib = kib.context("no RssAnon")?.parse::<usize>()? / 1024;
        Ok(Self {
            descriptors,
            memory_mib,
            tasks: sum_of(process, "spokewire_process_tasks").await? as usize,
        })
    }

    /// Waits until the process holds about this much again, and says how much that is.
    pub async fn regained_by(self, process: &Component) -> Self {
        within(SETTLING, &format!("{} is back at {self}", process.name), async || {
            let now = Self::of(process).await?;
            let is_back = now.descriptors <= self.descriptors + SPARE_DESCRIPTORS
                && now.tasks <= self.tasks + SPARE_TASKS
                && now.memory_mib <= self.memory_mib + SPARE_MIB;
            ensure!(is_back, "it has {now}");
            Ok(now)
        })
        .await
    }
}

impl fmt::Display for Footprint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} descriptors, {} tasks, {} MiB", self.descriptors, self.tasks, self.memory_mib)
    }
}

/// The whole HTTP response for `path`, from a process that serves plain metrics.
pub async fn plain_metrics(process: &Component, path: &str) -> Result<String> {
    let (mut socket, mut text) = (TcpStream::connect(process.metrics.address).await?, String::new());
    socket.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes()).await?;
    socket.read_to_string(&mut text).await?;
    Ok(text)
}

/// Over all series of the metric.
pub async fn sum_of(process: &Component, metric: &str) -> Result<f64> {
    let (text, start) = (plain_metrics(process, "/metrics").await?, format!("{metric}{{"));
    let samples = text.lines().filter(|line| line.starts_with(&start));
    let values = samples.filter_map(|line| line.rsplit_once(' ')?.1.parse::<f64>().ok());
    values.reduce(|sum, value| sum + value).with_context(|| format!("{} has no {metric}", process.name))
}

impl SpokeBuilder<'_> {
    /// As `start`, with an agent that serves plain metrics.
    pub async fn start_measured(self, hub: &Hub) -> TestSpoke {
        let spoke = self.install().await;
        spoke.agent.set_args(&[format!("--plain-metrics-address={}", spoke.agent.metrics)]);
        spoke.agent.restart().await.must();
        hub.connected(&spoke.name).await;
        spoke
    }
}
