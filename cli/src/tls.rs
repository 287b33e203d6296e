//! `spokewire tls`: the fleet's TLS profile.

mod change;
pub(crate) mod compliance;
mod progress;
mod set;
mod show;
mod trial;

use anyhow::Result;

use crate::hub;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show the central profile, and what each spoke enforces and negotiated
    Show(show::Args),
    /// Change the central profile, or tighten it for some spokes
    #[command(after_help = set::EXAMPLES)]
    Set(set::Args),
}

impl Command {
    pub async fn run(self, flags: &hub::Flags) -> Result<()> {
        match self {
            Self::Show(args) => args.run(flags).await,
            Self::Set(args) => args.run(flags).await,
        }
    }
}
