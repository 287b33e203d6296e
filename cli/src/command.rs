//! The command line's grammar.

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};

use crate::{hub, output};

/// Reach and govern a fleet of Kubernetes clusters from one hub
#[derive(Parser)]
#[command(name = "spokewire", version)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    hub: hub::Flags,
}

#[derive(Subcommand)]
enum Command {
    /// Show or change the TLS profile
    #[command(subcommand)]
    Tls(crate::tls::Command),
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
}

impl Cli {
    pub async fn run(self) -> Result<()> {
        match self.command {
            Command::Tls(command) => command.run(&self.hub).await,
            Command::Completions { shell } => completions(shell),
        }
    }
}

fn completions(shell: clap_complete::Shell) -> Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "spokewire", &mut script);
    output::print(String::from_utf8(script)?)
}
