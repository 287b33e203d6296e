//! The agent's Helm release on a spoke cluster.

use std::{
    fmt,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, bail};
use serde_json::Value;
use spokewire_api::names;
use spokewire_proto::JoinToken;

use crate::{
    chart::AGENT,
    hub::{Flags, config_of},
    output::escape_unsafe,
    tools::{Tool, run_async},
};

/// Where an agent is, or is to be.
#[derive(clap::Args, Clone)]
#[command(next_help_heading = "Agent")]
pub struct Target {
    /// The spoke cluster's context. With it, Helm is run for you
    #[arg(long, value_name = "NAME")]
    spoke_context: Option<String>,
    /// The spoke cluster's kubeconfig, if it is not the hub's. With it, Helm is run for you
    #[arg(long, value_name = "FILE")]
    spoke_kubeconfig: Option<PathBuf>,
    /// The agent's namespace on the spoke
    #[arg(long, value_name = "NAMESPACE", default_value = names::AGENT_NAMESPACE, value_parser = namespace)]
    pub agent_namespace: String,
}

fn namespace(text: &str) -> Result<String, &'static str> {
    let rule = "a namespace's name is at most 63 lower-case letters, digits and inner hyphens";
    names::is_dns_label(text).then(|| text.to_owned()).ok_or(rule)
}

impl Target {
    /// `None` if the flags name no cluster.
    pub async fn connect(&self, hub: &Flags) -> Result<Option<Release>> {
        if self.spoke_context.is_none() && self.spoke_kubeconfig.is_none() {
            return Ok(None);
        }
        let file = self.spoke_kubeconfig.clone().or(hub.kubeconfig.clone());
        let kubeconfig = Flags { kubeconfig: file.clone(), ..Flags::default() }.read_kubeconfig()?;
        let context = self.spoke_context.clone().or(kubeconfig.current_context.clone());
        let context =
            context.context("the spoke's kubeconfig has no current context; add --spoke-context")?;
        config_of(kubeconfig, Some(&context)).await?;

        let helm = Tool::Helm.locate().await?;
        let mut release = Release { helm, file, context, target: self.clone(), values: None };
        release.values =
            match run_async(release.helm(["get", "values", AGENT.name, "-o=json"]), String::new()).await {
                Ok(values) => Some(serde_json::from_str(&values)?),
                Err(error) if error.to_string().contains("release: not found") => None,
                Err(error) => return Err(error.context(format!("cannot look into {release}"))),
            };
        Ok(Some(release))
    }

    /// One line for a shell. `printf` is built in, so the values are in no process's arguments.
    pub fn command(&self, values: &Value, set: &[String]) -> Result<String> {
        let args: Vec<String> =
            self.install_args(&AGENT.unpack()?, set).iter().map(|arg| quote(arg)).collect();
        Ok(format!("printf '%s' {} | helm {}", quote(&literal_json(values)), args.join(" ")))
    }

    fn install_args(&self, chart: &Path, set: &[String]) -> Vec<String> {
        let chart = chart.display().to_string();
        let args = ["upgrade", "--install", AGENT.name, &chart, "--namespace", &self.agent_namespace];
        let options = ["--create-namespace", "--reset-then-reuse-values", "--values", "-"];
        let set = set.iter().map(|value| format!("--set={value}"));
        args.into_iter().chain(options).map(str::to_owned).chain(set).collect()
    }
}

pub struct Release {
    /// Those that were given to it. `None` if it is not installed.
    pub values: Option<Value>,
    helm: PathBuf,
    file: Option<PathBuf>,
    context: String,
    target: Target,
}

impl Release {
    /// One wrong context must not take another spoke's agent away.
    pub fn check_is_for(&self, spoke: &str) -> Result<()> {
        let token = self.values.as_ref().and_then(|values| values["joinToken"].as_str()?.parse().ok());
        match token {
            Some(JoinToken { spoke: other, .. }) if other != spoke => bail!(
                "the agent in {self} belongs to the spoke {other}, not {spoke}; check the context, or \
                 choose another --agent-namespace"
            ),
            _ => Ok(()),
        }
    }

    pub async fn install(&self, values: &Value, set: &[String]) -> Result<()> {
        let upgrade = self.helm(self.target.install_args(&AGENT.unpack()?, set));
        run_async(upgrade, literal_json(values))
            .await
            .with_context(|| format!("cannot install into {self}"))?;
        Ok(())
    }

    pub async fn uninstall(&self) -> Result<()> {
        let uninstall = run_async(self.helm(["uninstall", AGENT.name]), String::new());
        uninstall.await.map(drop).with_context(|| format!("cannot uninstall from {self}"))
    }

    fn helm(&self, args: impl IntoIterator<Item = impl AsRef<std::ffi::OsStr>>) -> Command {
        let mut helm = Command::new(&self.helm);
        helm.args(args).args(["--namespace", &self.target.agent_namespace, "--kube-context", &self.context]);
        if let Some(file) = &self.file {
            helm.arg("--kubeconfig").arg(file);
        }
        helm
    }
}

impl fmt::Display for Release {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the namespace {} of the context {}", self.target.agent_namespace, self.context)
    }
}

/// JSON with nothing in it that a terminal would obey.
fn literal_json(values: &Value) -> String {
    escape_unsafe(&values.to_string())
}

/// One word for a shell.
pub fn quote(word: &str) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_./:=,@+".contains(c);
    if !word.is_empty() && word.chars().all(is_plain) {
        word.to_owned()
    } else {
        format!("'{}'", word.replace('\'', r"'\''"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shell_reads_back_each_quoted_word() {
        for word in
            ["plain", "", "two words", "it's", "$(echo x) `echo y` $HOME", r#"\n"%s"#, "~", "*", "é;|&"]
        {
            let mut shell = Command::new("sh");
            shell.arg("-c").arg(format!("printf '[%s]' {}", quote(word)));
            assert_eq!(crate::tools::run(&mut shell, "").unwrap(), format!("[{word}]"));
        }
    }
}
