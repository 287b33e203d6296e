//! The Helm charts, which the binary carries so that no chart repository is needed.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result};
use include_dir::{Dir, DirEntry, include_dir};
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::tools::{self, Tool};

pub struct Chart {
    /// Also the name of its release.
    pub name: &'static str,
    files: Dir<'static>,
}

pub static HUB: Chart = Chart {
    name: "spokewire-hub",
    files: include_dir!("$CARGO_MANIFEST_DIR/../deploy/charts/spokewire-hub"),
};
pub static AGENT: Chart = Chart {
    name: "spokewire-agent",
    files: include_dir!("$CARGO_MANIFEST_DIR/../deploy/charts/spokewire-agent"),
};

impl Chart {
    /// Its folder in the cache. The name holds a hash of the content, so a printed command stays valid.
    pub fn unpack(&self) -> Result<PathBuf> {
        let mut hash = Sha256::new();
        digest(&self.files, &mut hash);
        let version = format!("{}-{}", env!("CARGO_PKG_VERSION"), hex::encode(&hash.finalize()[..6]));
        let folder = tools::cache_folder()?.join("charts").join(format!("{}-{version}", self.name));
        if !folder.exists() {
            self.extract(&folder)
                .with_context(|| format!("cannot write the chart to {}", folder.display()))?;
        }
        Ok(folder)
    }

    fn extract(&self, folder: &Path) -> Result<()> {
        let parent = folder.parent().context("the folder has no parent")?;
        fs::create_dir_all(parent)?;
        let partial = tempfile::tempdir_in(parent)?;
        self.files.extract(&partial)?;
        match fs::rename(&partial, folder) {
            // Another process was quicker.
            Err(_) if folder.exists() => Ok(()),
            renamed => Ok(renamed?),
        }
    }

    /// The objects of a first install, as YAML.
    pub async fn render(&self, namespace: &str, values: &Value) -> Result<String> {
        let mut command = Command::new(Tool::Helm.locate().await?);
        command.args(["template", self.name]).arg(self.unpack()?).args(["--namespace", namespace]);
        command.args(["--include-crds", "--no-hooks", "--kube-version=1.34.0", "--values=-"]);
        tools::run_async(command, values.to_string()).await
    }
}

fn digest(folder: &Dir<'_>, hash: &mut Sha256) {
    for entry in folder.entries() {
        hash.update(Sha256::digest(entry.path().as_os_str().as_encoded_bytes()));
        match entry {
            DirEntry::Dir(folder) => digest(folder, hash),
            DirEntry::File(file) => hash.update(Sha256::digest(file.contents())),
        }
    }
}
