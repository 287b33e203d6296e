//! `spokewire unregister`.

use anyhow::{Result, bail, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use kube::{ResourceExt, api::DeleteParams};

use crate::{
    hub::{Flags, Hub, Selection},
    output::{note, some_of},
    register::{self, CONCURRENCY},
    release::Target,
};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    selection: Selection,
    /// Succeed also for a name that is not registered
    #[arg(long)]
    ignore_not_found: bool,
    /// Say which Spokes would go, and change nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    target: Target,
}

impl Args {
    pub async fn run(self, flags: &Flags) -> Result<()> {
        let has_selector =
            self.selection.selector.as_ref().is_some_and(|selector| !selector.trim().is_empty());
        ensure!(has_selector || !self.selection.names.is_empty(), "name the spokes, or choose them with -l");
        let hub = flags.connect().await?;
        let mut names = if self.ignore_not_found && !has_selector {
            self.selection.names.clone()
        } else {
            hub.select(&self.selection).await?.iter().map(ResourceExt::name_any).collect()
        };
        names.dedup();
        let release = self.target.connect(flags).await?;
        match (&release, names.as_slice()) {
            (_, []) => note("No spoke matches."),
            (Some(release), [name]) => release.check_is_for(name)?,
            (Some(_), _) => bail!("an agent can be uninstalled for only one spoke at a time"),
            (None, _) => {}
        }
        if self.dry_run || names.is_empty() {
            names.iter().for_each(|name| note(format_args!("spoke/{name} would be deleted")));
            return Ok(());
        }

        // First, because cutting a spoke off must not depend on reaching it.
        stream::iter(&names).map(Ok).try_for_each_concurrent(CONCURRENCY, |name| delete(&hub, name)).await?;
        match release {
            Some(release) if release.values.is_none() => note(format_args!("there is no agent in {release}")),
            Some(release) => {
                release.uninstall().await?;
                note(format_args!("agent uninstalled from {release}"));
            }
            None => note(format_args!(
                "hint: to remove the agent too, run this against {}:\n  helm uninstall spokewire-agent --namespace {}",
                some_of(&names),
                self.target.agent_namespace
            )),
        }
        Ok(())
    }
}

async fn delete(hub: &Hub, name: &str) -> Result<()> {
    match hub.spokes().delete(name, &DeleteParams::default()).await {
        Ok(_) => note(format_args!("spoke/{name} deleted")),
        Err(kube::Error::Api(status)) if status.is_not_found() => {}
        Err(error) => return Err(hub.explain(error)),
    }
    register::revoke(hub, name).await
}
