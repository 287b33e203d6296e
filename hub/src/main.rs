use std::process::ExitCode;

use clap::Parser;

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

#[tokio::main]
async fn main() -> ExitCode {
    spokewire_runtime::status::exit_code(match Command::parse() {
        Command::Manager(options) => spokewire_manager::run(options).await,
        Command::ProxyServer(options) => spokewire_proxy_server::run(options).await,
        Command::Crds { apply } => crds(apply).await,
    })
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
