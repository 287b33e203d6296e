//! The two clusters, the people who use them, and what runs there beside Spokewire.

use std::{env, fs, os::unix::fs::symlink};

use anyhow::{Context, Result};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{
    cluster::Cluster,
    witness::{Witness, is_stopping},
};

/// Has the hub chart's admin role, and is granted cluster-admin on the spoke.
pub const OPERATOR: &str = "system:serviceaccount:spokewire-test:operator";
pub const HUB: &str = "--namespace spokewire-system";
pub const AGENT: &str = "--namespace spokewire-agent";
/// Holds the pod `toolbox` and Services for it, of which `hidden` is not exposed.
pub const SHOP: &str = "--namespace spokewire-shop";

pub struct Fleet {
    /// As its administrator.
    pub hub: Cluster,
    /// As its administrator, directly.
    pub spoke: Cluster,
    /// The hub as `OPERATOR`.
    pub operator: Cluster,
    /// The spoke as `OPERATOR`, through the hub.
    pub tunnel: Cluster,
    pub hub_witness: Witness,
    pub spoke_witness: Witness,
    pub folder: TempDir,
}

/// As `deploy/build-images` named it.
pub fn image(component: &str) -> Result<String> {
    Ok(format!("{}/spokewire-{component}:{}", variable("REGISTRY")?, variable("TAG")?))
}

fn variable(name: &str) -> Result<String> {
    env::var(name).with_context(|| format!("{name} is not set; run these tests with `make test-pods`"))
}

impl Fleet {
    pub async fn prepare() -> Result<Self> {
        let folder = tempfile::tempdir()?;
        symlink(concat!(env!("CARGO_MANIFEST_DIR"), "/../deploy/charts"), folder.path().join("charts"))?;
        let cluster = |kubeconfig| Cluster::new(kubeconfig, folder.path());
        let hub = cluster(variable("SPOKEWIRE_TEST_HUB_KUBECONFIG")?.into());
        let spoke = cluster(variable("SPOKEWIRE_TEST_SPOKE_KUBECONFIG")?.into());
        fs::write(folder.path().join("hub.json"), hub_values()?.to_string())?;
        fs::write(
            folder.path().join("shop.yaml"),
            include_str!("shop.yaml").replace("TOOLBOX", &image("toolbox")?),
        )?;

        let (hub_witness, spoke_witness) = tokio::try_join!(
            prepare_cluster(&hub, "spokewire-system"),
            prepare_cluster(&spoke, "spokewire-agent")
        )?;
        spoke.run("kubectl create --filename shop.yaml").await?;
        hub.run(
            "kubectl create serviceaccount operator --namespace spokewire-test
             token=$(kubectl create token operator --namespace spokewire-test)
             kubectl config view --minify --flatten >operator.kubeconfig
             export KUBECONFIG=operator.kubeconfig
             kubectl config set-credentials operator --token $token
             kubectl config set-context --current --user operator",
        )
        .await?;
        spoke.run(&format!("kubectl {SHOP} wait pod/toolbox --for condition=Ready --timeout 2m")).await?;

        let [operator, tunnel] =
            ["operator.kubeconfig", "tunnel.kubeconfig"].map(|file| cluster(folder.path().join(file)));
        Ok(Self { hub, spoke, operator, tunnel, hub_witness, spoke_witness, folder })
    }

    pub async fn install_hub(&self) -> Result<()> {
        let helm = format!("helm install spokewire charts/spokewire-hub {HUB} --values hub.json --wait");
        self.hub.run(&helm).await?;
        self.hub_is_ready().await
    }

    pub async fn upgrade_hub(&self, settings: &str) -> Result<()> {
        let helm = format!("helm upgrade spokewire charts/spokewire-hub {HUB} --reset-then-reuse-values");
        self.hub.run(&format!("{helm} --wait --set {settings}")).await?;
        self.hub_is_ready().await
    }

    /// Through the agent's own tunnel.
    pub async fn upgrade_agent(&self, flags: &str) -> Result<()> {
        let helm = format!("helm upgrade spokewire-agent charts/spokewire-agent {AGENT}");
        self.tunnel.run(&format!("{helm} --reset-then-reuse-values {flags}")).await.map(drop)
    }

    pub async fn hub_is_ready(&self) -> Result<()> {
        let script = format!(
            "kubectl wait proxyconfiguration/default --for condition=Ready --timeout 2m
             kubectl {HUB} rollout status deployment/spokewire-proxy-server --timeout 2m"
        );
        self.hub.run(&script).await.map(drop)
    }

    /// Waits until the pods that a rollout replaced have gone.
    pub async fn settled(&self) {
        self.hub_witness.until_gone(is_stopping).await;
        self.spoke_witness.until_gone(is_stopping).await;
    }
}

/// The node ports are fixed, so that a reinstalled hub is where its agent last saw it.
fn hub_values() -> Result<Value> {
    Ok(json!({
        "image": image("hub")?,
        "agent": {"image": image("agent")?},
        "tunnel": {"type": "NodePort", "nodePort": 30091},
        "gateway": {"type": "NodePort", "nodePort": 30092},
        "konnectivity": {"enabled": true},
        "admins": [{"user": OPERATOR}],
    }))
}

/// Spokewire's own namespace admits only restricted pods.
async fn prepare_cluster(cluster: &Cluster, namespace: &str) -> Result<Witness> {
    let script = format!(
        "kubectl create namespace {namespace}
         kubectl label namespace {namespace} pod-security.kubernetes.io/enforce=restricted
         kubectl create namespace spokewire-test
         kubectl label namespace spokewire-test pod-security.kubernetes.io/enforce=privileged"
    );
    cluster.run(&script).await.context("the pod tests need clusters without Spokewire")?;
    Witness::start(cluster, namespace).await
}
