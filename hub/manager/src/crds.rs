//! Installs or updates the CRDs, which Helm does only on a first install.

use std::time::Duration;

use anyhow::Context;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{
    Api, Client, ResourceExt,
    api::{Patch, PatchParams},
};
use tokio::time::{sleep, timeout};

/// Helm 4 applies the CRDs on every install, and would refuse to change fields that another manager owns.
const FIELD_MANAGER: &str = "helm";
const PATIENCE: Duration = Duration::from_secs(60);

/// Returns once the API server serves both.
pub async fn apply_crds(client: Client) -> anyhow::Result<()> {
    let api = Api::<CustomResourceDefinition>::all(client);
    for crd in spokewire_api::crds() {
        let name = crd.name_any();
        let applied = api.patch(&name, &PatchParams::apply(FIELD_MANAGER).force(), &Patch::Apply(&crd)).await;
        applied.with_context(|| format!("cannot apply the CRD {name}"))?;
        let established = timeout(PATIENCE, established(&api, &name)).await;
        established.with_context(|| format!("the CRD {name} was not established in {PATIENCE:?}"))??;
    }
    Ok(())
}

/// Polls, so that the caller needs no right to list or watch CRDs.
async fn established(api: &Api<CustomResourceDefinition>, name: &str) -> kube::Result<()> {
    loop {
        let conditions = api.get(name).await?.status.and_then(|status| status.conditions).unwrap_or_default();
        if conditions.iter().any(|condition| condition.type_ == "Established" && condition.status == "True") {
            return Ok(());
        }
        sleep(Duration::from_millis(200)).await;
    }
}
