//! `spokewire tls set`.

use std::{collections::BTreeMap, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use spokewire_api::names;
use spokewire_runtime::tls::{Parsed, Profile, keys};

use super::{
    change::{self, Change},
    progress,
    trial::Trial,
};
use crate::{
    hub::{Flags, Selection, spoke_name},
    output::{self, Format},
};

pub const EXAMPLES: &str = "\
Examples:
  spokewire tls set modern --dry-run          what would change, and what would break
  spokewire tls set modern -l stage=canary    tighten some spokes first
  spokewire tls set modern --wait             change the hub and every spoke
  spokewire tls set intermediate --spoke a    remove a spoke's own tightening
  spokewire tls set --groups X25519MLKEM768   post-quantum key exchange only
  spokewire tls set modern -o yaml            print the ConfigMap, for GitOps";

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    wanted: Wanted,
    /// Tighten only these spokes, through their spec.tlsProfile
    #[arg(long = "spoke", value_name = "NAME", value_delimiter = ',', value_parser = spoke_name)]
    spokes: Vec<String>,
    /// Tighten only the spokes with these labels
    #[arg(short = 'l', long, conflicts_with = "spokes", value_parser = not_blank)]
    selector: Option<String>,
    /// Try the profile with real handshakes, and change nothing
    #[arg(long, conflicts_with = "wait")]
    dry_run: bool,
    /// Go on even if some spokes or Services could not follow
    #[arg(long)]
    force: bool,
    /// Wait until the spokes comply, and fail naming those that do not
    #[arg(long)]
    wait: bool,
    /// How long to wait
    #[arg(long, default_value = "5m", value_name = "DURATION", value_parser = humantime::parse_duration)]
    timeout: Duration,
    /// Print the manifests, and change nothing
    #[arg(short, long, value_name = "FORMAT", ignore_case = true, conflicts_with = "wait")]
    output: Option<Format>,
}

/// The whole profile: nothing carries over from the one in force.
#[derive(clap::Args)]
#[group(required = true, multiple = true)]
struct Wanted {
    /// modern, intermediate, old, or custom. The flags below fill in or tighten it
    #[arg(value_parser = not_blank)]
    preset: Option<String>,
    /// 1.2 or 1.3
    #[arg(long, value_name = "VERSION", alias = "min-version", value_parser = not_blank)]
    min_tls_version: Option<String>,
    /// IANA or OpenSSL names
    #[arg(long, value_name = "LIST", alias = "ciphers", value_parser = not_blank)]
    cipher_suites: Vec<String>,
    /// Key-exchange groups, such as X25519MLKEM768,X25519
    #[arg(long, value_name = "LIST", value_parser = not_blank)]
    groups: Vec<String>,
}

/// An unset shell variable must not select every spoke, or the loosest profile.
fn not_blank(text: &str) -> Result<String, &'static str> {
    if text.contains(char::is_alphanumeric) { Ok(text.to_owned()) } else { Err("it names nothing") }
}

impl Wanted {
    fn says_only_groups(&self) -> bool {
        self.preset.is_none() && self.min_tls_version.is_none() && self.cipher_suites.is_empty()
    }

    fn parse(self) -> Result<Parsed> {
        let custom = self.preset.as_ref().is_some_and(|preset| preset.trim().eq_ignore_ascii_case("custom"));
        let described =
            self.min_tls_version.is_some() || !self.cipher_suites.is_empty() || !self.groups.is_empty();
        ensure!(
            described || !custom,
            "a custom profile needs --min-tls-version, --cipher-suites or --groups"
        );
        let data = [
            (keys::PROFILE_TYPE, self.preset.unwrap_or_default()),
            (keys::MIN_VERSION, self.min_tls_version.unwrap_or_default()),
            (keys::CIPHER_SUITES, self.cipher_suites.join(",")),
            (keys::GROUPS, self.groups.join(",")),
        ];
        let data: BTreeMap<_, _> = data.into_iter().map(|(key, value)| (key.to_owned(), value)).collect();
        Profile::parse(&data).context("the profile is invalid")
    }
}

impl Args {
    pub async fn run(self, flags: &Flags) -> Result<()> {
        let only_groups = self.wanted.says_only_groups();
        let Parsed { profile, left_out } = self.wanted.parse()?;
        for entry in left_out {
            output::note(format_args!("left out {entry}"));
        }
        let chosen = !self.spokes.is_empty() || self.selector.is_some();
        if let (Some(format), false) = (self.output, chosen) {
            return format.print(&change::config_map(&manifest_namespace(flags).await, &profile));
        }

        let hub = flags.connect().await?;
        let selection = Selection { names: self.spokes, selector: self.selector };
        let change = if chosen {
            Change::of_spokes(&hub, &selection, profile).await?
        } else {
            Change::of_central(&hub, profile).await?
        };
        ensure!(
            !(only_groups && change.lowers_version()),
            "--groups alone would turn TLS 1.2 back on; add `modern` to keep it off, or `intermediate` to allow it"
        );
        if let Some(format) = self.output {
            return format.print(&change.spoke_manifests());
        }

        output::print(&change)?;
        if self.dry_run {
            output::print(Trial::run(&hub, &change).await?)?;
            return output::line("Nothing was changed (dry run).");
        }
        // Loosening breaks nothing, and is how a profile that cut off the gateway is mended.
        if change.tightens() {
            let objection = match Trial::run(&hub, &change).await {
                Ok(trial) => output::print(&trial).map(|()| trial.objection())?,
                Err(error) => Some(output::describe(&error)),
            };
            match objection {
                Some(why) if self.force => output::note(format_args!("warning: {why}")),
                Some(why) => bail!("{why}\nNothing was changed. To go on regardless, add --force."),
                None => {}
            }
        }
        change.apply(&hub).await?;
        if self.wait { progress::wait(&hub, &change, self.timeout).await } else { Ok(()) }
    }
}

/// A manifest can be made where no hub can be reached, as in a CI job.
async fn manifest_namespace(flags: &Flags) -> String {
    let reported = async { flags.connect().await?.namespace().await };
    match &flags.namespace {
        Some(namespace) => namespace.clone(),
        None => match tokio::time::timeout(Duration::from_secs(5), reported).await {
            Ok(Ok(namespace)) => namespace,
            _ => names::HUB_NAMESPACE.to_owned(),
        },
    }
}
