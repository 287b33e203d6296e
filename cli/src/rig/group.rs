use std::{
    os::unix::process::CommandExt,
    path::Path,
    process::{Child, Command, Stdio},
};

use anyhow::{Context, Result};

/// A process group that cannot outlive this process. Ctrl-C does not reach it, so its owner can stop in order.
pub struct Group {
    /// Leads the group, and kills it when its input ends, which it does however this process exits.
    watchdog: Child,
    /// Reads the watchdog's output, and so cleans up only once nothing can write any more.
    sweeper: Child,
}

impl Group {
    /// `scratch` is removed at the end.
    pub fn new(scratch: &Path) -> Result<Self> {
        let mut watchdog = at_end_of(Stdio::piped(), "kill -s KILL 0", scratch)?;
        let output = watchdog.stdout.take().context("the watchdog has no output")?;
        let sweeper = at_end_of(output.into(), r#"rm -rf "$1" || { sleep 1; rm -rf "$1"; }"#, scratch)?;
        Ok(Self { watchdog, sweeper })
    }

    /// A command that will run in the group, and that sends nothing to the user's HTTP proxy.
    pub fn command(&self, program: &Path) -> Command {
        let mut command = Command::new(program);
        command.process_group(self.watchdog.id().cast_signed()).stdin(Stdio::null());
        for variable in ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY"] {
            command.env_remove(variable).env_remove(variable.to_lowercase());
        }
        command
    }
}

/// A shell, in a new process group, that runs `script` when `input` ends.
fn at_end_of(input: Stdio, script: &str, argument: &Path) -> Result<Child> {
    let mut shell = Command::new("/bin/sh");
    shell
        .arg("-c")
        .arg(format!("trap '' HUP INT TERM; read -r _; {script}"))
        .arg("spokewire-rig")
        .arg(argument);
    shell.process_group(0).stdin(input).stdout(Stdio::piped()).stderr(Stdio::null());
    shell.spawn().context("cannot run /bin/sh")
}

impl Drop for Group {
    fn drop(&mut self) {
        // This closes the watchdog's input first.
        let _ = self.watchdog.wait();
        let _ = self.sweeper.wait();
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::process::ExitStatusExt;

    use super::*;

    #[test]
    fn takes_its_members_and_its_folder_with_it() {
        let scratch = tempfile::tempdir().unwrap();
        let group = Group::new(scratch.path()).unwrap();
        let mut member = group.command(Path::new("sleep")).arg("600").spawn().unwrap();
        drop(group);
        assert_eq!(member.wait().unwrap().signal(), Some(9));
        assert!(!scratch.path().exists());
    }
}
