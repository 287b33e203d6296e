use std::{
    os::unix::process::CommandExt,
    path::Path,
    process::{Child, Command, Stdio},
};

use anyhow::{Context, Result};

/// Waits for the end of its input, which comes however the parent exits. The folder goes first, because
/// the kill takes this shell too.
const WATCHDOG: &str = r#"trap '' HUP INT TERM; read -r _; rm -rf "$1" || rm -rf "$1"; kill -s KILL 0"#;

/// A process group that cannot outlive this process. Ctrl-C does not reach it, so its owner can stop in order.
pub struct Group {
    watchdog: Child,
}

impl Group {
    /// `scratch` is removed at the end.
    pub fn new(scratch: &Path) -> Result<Self> {
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", WATCHDOG, "spokewire-watchdog"]).arg(scratch).process_group(0);
        let watchdog = shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn();
        Ok(Self { watchdog: watchdog.context("cannot run /bin/sh")? })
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

impl Drop for Group {
    fn drop(&mut self) {
        // This closes the watchdog's input first.
        let _ = self.watchdog.wait();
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
