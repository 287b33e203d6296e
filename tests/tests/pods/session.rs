//! A command that keeps running while a test talks to it.

use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use spokewire_cli::rig::PATIENCE;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines},
    process::{Child, ChildStdin, ChildStdout},
    time::timeout,
};

use crate::cluster::Cluster;

/// Dropping it ends the command.
pub struct Session {
    line: String,
    _child: Child,
    input: Option<ChildStdin>,
    output: Lines<BufReader<ChildStdout>>,
}

impl Session {
    pub fn start(cluster: &Cluster, line: &str) -> Result<Self> {
        let mut command = cluster.command(&format!("exec env {line} 2>&1"))?;
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let (input, output) = (child.stdin.take(), child.stdout.take().context("there is no pipe")?);
        Ok(Self { line: line.to_owned(), _child: child, input, output: BufReader::new(output).lines() })
    }

    /// Reads up to the first line that holds `text`, and returns that line.
    pub async fn expect(&mut self, text: &str) -> Result<String> {
        let mut skipped = Vec::new();
        let read = async {
            while let Ok(Some(line)) = self.output.next_line().await {
                if line.contains(text) {
                    return Some(line);
                }
                skipped.push(line);
            }
            None
        };
        let found = timeout(PATIENCE, read).await.ok().flatten();
        found.with_context(|| format!("`{}` did not print {text:?}, but {skipped:?}", self.line))
    }

    /// Proves that a remote `cat` is still there.
    pub async fn echo(&mut self) -> Result<()> {
        let word = format!("word-{}", rand::random::<u64>());
        let input = self.input.as_mut().context("the input is closed")?;
        // If the command has ended, what it last printed says more than the broken pipe.
        let sent = input.write_all(format!("{word}\n").as_bytes()).await;
        ensure!(self.expect(&word).await? == word, "the echo is not what was sent");
        Ok(sent?)
    }

    pub fn close_input(&mut self) {
        self.input = None;
    }

    /// Starts a `kubectl port-forward` to a free local port, and returns its address too.
    pub async fn forward(cluster: &Cluster, line: &str) -> Result<(Self, String)> {
        let mut session = Self::start(cluster, &format!("{line} --address 127.0.0.1"))?;
        let announcement = session.expect("Forwarding from").await?;
        let address = announcement.split_whitespace().nth(2).context("kubectl named no address")?.to_owned();
        Ok((session, address))
    }
}
