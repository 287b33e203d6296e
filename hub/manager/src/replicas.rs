//! Deletes the Leases of proxy-servers that were killed before they could do so themselves.

use std::{collections::HashSet, time::Duration};

use k8s_openapi::api::coordination::v1::Lease;
use kube::{
    ResourceExt,
    api::{DeleteParams, ListParams, Preconditions},
};
use spokewire_runtime::peers::LEASE_LABEL;

use crate::{
    Context,
    failure::{Failure, Stage, unless_outdated},
};

/// Six renewals. Going by change, not by the times in a Lease, makes a replica's wrong clock harmless.
const SILENCE: Duration = Duration::from_secs(60);

/// Never ends.
pub async fn sweep(context: &Context) {
    let mut seen = HashSet::new();
    loop {
        // After an outage, replicas get the whole time again.
        seen = delete_unchanged(context, &seen).await.unwrap_or_else(|failure| {
            context.metrics.failed(&failure);
            HashSet::new()
        });
        tokio::time::sleep(SILENCE).await;
    }
}

/// Takes and returns resource versions.
async fn delete_unchanged(context: &Context, seen: &HashSet<String>) -> Result<HashSet<String>, Failure> {
    let leases = context.api::<Lease>();
    let listed = leases.list(&ListParams::default().labels(&format!("{LEASE_LABEL}=true"))).await;
    let listed = listed.map_err(Stage::Read.cannot("list the replicas' Leases"))?;
    for lease in &listed {
        let (name, resource_version) = (lease.name_any(), lease.resource_version());
        if resource_version.as_ref().is_some_and(|version| seen.contains(version)) {
            let params = DeleteParams::default().preconditions(Preconditions { resource_version, uid: None });
            let deleted = unless_outdated(leases.delete(&name, &params).await);
            deleted.map_err(Stage::Prune.cannot(format!("delete the Lease {name}")))?;
        }
    }
    Ok(listed.iter().filter_map(ResourceExt::resource_version).collect())
}
