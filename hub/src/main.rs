use std::process::ExitCode;

use clap::Parser;
use spokewire_runtime::executor::run;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// The hub side of Spokewire.
#[derive(Parser)]
#[command(name = "spokewire-hub", version)]
enum Command {
    /// Reconciles the ProxyConfiguration and the Spokes.
    Manager(spokewire_manager::Options),
    /// Holds the agents' tunnels, and serves callers through them.
    ProxyServer(spokewire_proxy_server::Options),
    /// Prints the CustomResourceDefinitions.
    Crds {
        /// Applies them to the cluster instead.
        #[arg(long)]
        apply: bool,
    },
}

fn main() -> ExitCode {
    match Command::parse() {
        Command::Manager(options) => run(2, spokewire_manager::run(options)),
        Command::ProxyServer(options) => run(options.threads.get(), spokewire_proxy_server::run(options)),
        Command::Crds { apply } => run(1, crds(apply)),
    }
}

async fn crds(apply: bool) -> anyhow::Result<()> {
    if apply {
        spokewire_manager::apply_crds(kube::Client::try_default().await?).await?;
    } else {
        for crd in spokewire_api::crds() {
            print!("---\n{}", serde_saphyr::to_string(&crd)?);
        }
    }
    Ok(())
}
