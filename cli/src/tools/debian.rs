//! Takes one program out of a Debian or Ubuntu package, with no root.

use std::{fs, path::Path, process::Command};

use anyhow::{Context, Result};

use super::run;

/// `packages` are the names that its package has had, the newest first.
pub fn install(packages: &[&str], program: &Path) -> Result<()> {
    let (folder, name) = program.parent().zip(program.file_name()).context("the program has no folder")?;
    fs::create_dir_all(folder)?;
    let scratch = tempfile::tempdir_in(folder)?;
    let lists = scratch.path().join("lists");
    fs::create_dir(&lists)?;
    // The system's own package lists may be stale, and only root can refresh those.
    let apt = |args: &[&str]| {
        let mut apt = Command::new("apt-get");
        apt.arg(format!("--option=Dir::State::Lists={}", lists.display()));
        apt.arg(format!("--option=Dir::Cache={}", scratch.path().display()));
        run(apt.current_dir(&scratch).args(args), "")
    };
    apt(&["update"])?;
    packages
        .iter()
        .find_map(|package| apt(&["download", package]).ok())
        .context("apt has no package of it")?;

    let mut files = fs::read_dir(&scratch)?.flatten().map(|entry| entry.path());
    let package =
        files.find(|file| file.extension().is_some_and(|it| it == "deb")).context("apt saved no package")?;
    let root = scratch.path().join("root");
    run(Command::new("dpkg-deb").arg("--extract").arg(package).arg(&root), "")?;
    Ok(fs::rename(root.join("usr/bin").join(name), program)?)
}
