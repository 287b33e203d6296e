//! `spokewire register`.

mod access;
mod install;
mod options;
mod record;

use std::{collections::BTreeSet, time::Duration};

use anyhow::{Context, Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::jiff::Timestamp;
use kube::{Api, ResourceExt};
use serde_json::{Value, json};
use spokewire_api::{
    ProxyConfiguration, Spoke, enrollment::Enrollment, settings::ExposedService, spoke::CONNECTED,
};

pub use self::access::revoke;
use self::{options::Grant, record::Change};
use crate::{
    enrollment::Standing,
    hub::{Flags, Hub, spoke_name},
    output::{self, Format, counted, note, some_of},
    release::{self, Release},
    wait::{self, Poll},
};

pub const EXAMPLES: &str = "\
Examples:
  # Print the command that installs the agent
  spokewire register edge-1 --grant cluster-admin=group:platform

  # Install it too, and expose a Service
  spokewire register edge-1 --spoke-context kind-edge --expose monitoring/prometheus:9090

  # Many at once, with their tokens for a script
  spokewire register edge-{1..300} --label env=prod -o json";

/// Requests to the hub that may be open at once.
pub const CONCURRENCY: usize = 16;

#[derive(clap::Args)]
pub struct Args {
    /// A name for each spoke
    #[arg(value_name = "NAME", required = true, value_parser = spoke_name)]
    names: Vec<String>,
    /// Let someone through the hub and give them a ClusterRole on the spoke: ROLE=group:NAME, ROLE=user:NAME or
    /// ROLE=serviceaccount:NAMESPACE/NAME. NAMESPACE/ROLE limits it to one namespace
    #[arg(long = "grant", value_name = "ROLE=KIND:NAME")]
    grants: Vec<Grant>,
    /// Expose a Service, and allow it in the agent
    #[arg(long, value_name = "NAMESPACE/SERVICE[:PORT]", value_delimiter = ',', value_parser = options::service)]
    expose: Vec<ExposedService>,
    /// Label the Spoke
    #[arg(long = "label", value_name = "KEY=VALUE", value_delimiter = ',', value_parser = options::label)]
    labels: Vec<(String, String)>,
    /// Issue a new join token. This revokes the old token and the agent's key, and cuts its tunnels
    #[arg(long)]
    new_token: bool,
    /// How long a new token can be used [default: 1d]
    #[arg(long, value_name = "DURATION", value_parser = wait::duration)]
    token_lifetime: Option<Duration>,
    /// How long to wait for a token, and for an installed agent to connect
    #[arg(long, value_name = "DURATION", default_value = "2m", value_parser = wait::duration)]
    timeout: Duration,
    /// Print the Spokes for `kubectl apply`, and change nothing
    #[arg(long, conflicts_with_all = ["grants", "new_token", "spoke_context", "spoke_kubeconfig"])]
    dry_run: bool,
    /// Print each spoke's token, chart values and command
    #[arg(short, long, value_name = "FORMAT", ignore_case = true)]
    output: Option<Format>,
    #[command(flatten)]
    target: release::Target,
    /// The agent's image [default: the ProxyConfiguration's spec.agent.image]
    #[arg(long, value_name = "IMAGE")]
    agent_image: Option<String>,
    /// Any other value of the agent chart, as for `helm --set`
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    /// After installing the agent, do not wait for it to connect
    #[arg(long)]
    no_wait: bool,
}

struct Registered {
    spoke: Spoke,
    change: Change,
    standing: Standing,
}

impl Args {
    pub async fn run(mut self, flags: &Flags) -> Result<()> {
        let mut seen = BTreeSet::new();
        self.names.retain(|name| seen.insert(name.clone()));
        if self.dry_run {
            let items: Vec<Spoke> = self.names.iter().map(|name| record::new_spoke(name, &self)).collect();
            let list = json!({"apiVersion": "v1", "kind": "List", "items": items});
            return self.output.unwrap_or(Format::Yaml).print(&list);
        }
        let hub = flags.connect().await?;
        let configuration = hub.configuration().await?;
        let release = self.target.connect(flags).await?;
        if let Some(release) = &release {
            self.check(&hub, release).await?;
        }

        let registered = self.register(&hub).await?;
        self.report(&registered, &configuration);
        match (release, registered.as_slice()) {
            (Some(release), [one]) => self.install(&hub, &release, one, &configuration).await,
            _ => self.print_commands(&registered, &configuration),
        }
    }

    /// Whatever would stop the install must do so before a key is revoked.
    async fn check(&self, hub: &Hub, release: &Release) -> Result<()> {
        ensure!(self.names.len() == 1, "an agent can be installed for only one spoke at a time");
        let name = &self.names[0];
        release.check_is_for(name)?;
        let spoke = hub.spokes().get_opt(name).await.map_err(|error| hub.explain(error))?;
        let joined = spoke.as_ref().and_then(Enrollment::of).is_some_and(|record| !record.keys.is_empty());
        ensure!(
            !joined || self.new_token || release.values.is_some(),
            "{name} already has an agent, but not in {release}. To replace that agent, add --new-token"
        );
        Ok(())
    }

    async fn register(&self, hub: &Hub) -> Result<Vec<Registered>> {
        let secrets = Api::namespaced(hub.client.clone(), &hub.namespace().await?);
        let write = stream::iter(&self.names).map(|name| record::write(hub, name, self));
        let written: Vec<(Spoke, Change)> = write.buffered(CONCURRENCY).try_collect().await?;
        access::grant(hub, written.iter().map(|(spoke, _)| spoke), self).await?;

        let (spokes, secrets) = (&hub.spokes(), &secrets);
        let collect = stream::iter(written).map(|(spoke, change)| async move {
            let name = spoke.name_any();
            let what = format!("the join token of {name}");
            let standing = wait::until(&what, self.timeout, || async {
                Standing::of(&spokes.get(&name).await?, secrets).await
            });
            let standing = standing
                .await
                .context("registered, but with no token; run this again once `spokewire doctor` passes")?;
            anyhow::Ok(Registered { spoke, change, standing })
        });
        collect.buffered(CONCURRENCY).try_collect().await
    }

    fn report(&self, registered: &[Registered], configuration: &ProxyConfiguration) {
        for Registered { spoke, change, standing } in registered {
            let standing = match standing {
                Standing::Invited { expires, .. } => {
                    let left = Timestamp::now().duration_until(*expires).unsigned_abs();
                    format!("its token works once, for {}", output::roughly(left))
                }
                Standing::Expired => {
                    "its token has already expired; try a longer --token-lifetime".to_owned()
                }
                Standing::Joined => {
                    "its agent has joined and keeps its key (--new-token replaces it)".to_owned()
                }
            };
            note(format_args!("spoke/{} {change}: {standing}", spoke.name_any()));
        }
        let address = configuration.status.as_ref().and_then(|status| status.tunnel_address.as_ref());
        if let Some(address) = address.filter(|address| address.contains(".svc")) {
            note(format_args!(
                "warning: agents will dial {address}, which only the hub's own cluster can reach; \
                 set tunnel.type in the hub chart, such as to LoadBalancer"
            ));
        }
        if self.grants.is_empty() && registered.iter().any(|one| one.change == Change::Created) {
            note("hint: nobody has rights on a new spoke yet; --grant cluster-admin=group:NAME gives some");
        }
    }

    fn print_commands(&self, registered: &[Registered], configuration: &ProxyConfiguration) -> Result<()> {
        let mut records = Vec::new();
        let mut commands = String::new();
        for one in registered {
            let (name, values) = (one.spoke.name_any(), install::values(self, one, configuration, None));
            let command = self.target.command(&values, &self.set)?;
            commands +=
                &if registered.len() > 1 { format!("# {name}\n{command}\n") } else { format!("{command}\n") };
            let (token, expires) = match &one.standing {
                Standing::Invited { token, expires } => (Some(token.reveal()), Some(expires.to_string())),
                Standing::Expired | Standing::Joined => (None, None),
            };
            records.push(json!({
                "name": name, "joined": matches!(one.standing, Standing::Joined),
                "token": token, "tokenExpires": expires, "values": values, "command": command,
            }));
        }
        let rejoining = |one: &&Registered| one.change != Change::Created && !self.grants.is_empty();
        let existing: Vec<String> =
            registered.iter().filter(rejoining).map(|one| one.spoke.name_any()).collect();
        if !existing.is_empty() {
            note(format_args!(
                "warning: the command replaces any grants that the agent has on {}; repeat those too, \
                 or use --spoke-context, which keeps them",
                some_of(&existing)
            ));
        }
        if let Some(format) = self.output {
            return format.print(&Value::Array(records));
        }
        note(match registered.len() {
            1 => "\nRun this against that cluster (add --kube-context NAME to choose it):\n".to_owned(),
            count => format!("\nRun each of these {} against its own cluster:\n", counted(count, "command")),
        });
        output::print(commands)
    }

    async fn install(
        &self,
        hub: &Hub,
        release: &Release,
        one: &Registered,
        configuration: &ProxyConfiguration,
    ) -> Result<()> {
        let name = one.spoke.name_any();
        release
            .install(&install::values(self, one, configuration, release.values.as_ref()), &self.set)
            .await?;
        note(format_args!("agent installed in {release}"));
        let spokes = hub.spokes();
        if !self.no_wait {
            let what = format!("{name} to connect");
            let connected = wait::until(&what, self.timeout, || async {
                let spoke = spokes.get(&name).await?;
                let current = spoke
                    .condition(CONNECTED)
                    .filter(|it| it.observed_generation == spoke.metadata.generation);
                Ok(match current {
                    Some(_) if spoke.is(CONNECTED) => Poll::Done(()),
                    Some(condition) => Poll::Pending(condition.message.clone()),
                    None => Poll::Pending("the manager has not reported on it".to_owned()),
                })
            });
            let hint = || note(format_args!("hint: see the pods of deployment/spokewire-agent in {release}"));
            connected.await.inspect_err(|_| hint())?;
            note(format_args!("spoke/{name} connected; `spokewire kubeconfig {name}` prints its kubeconfig"));
        }
        match self.output {
            Some(format) => format.print(&spokes.get(&name).await?),
            None => Ok(()),
        }
    }
}
