//! Announces this replica's peer port in a Lease.

use std::{net::SocketAddr, time::Duration};

use k8s_openapi::{
    api::coordination::v1::Lease, apimachinery::pkg::apis::meta::v1::MicroTime, jiff::Timestamp,
};
use kube::{
    Api,
    api::{DeleteParams, Patch, PatchParams},
};
use spokewire_runtime::{
    peers::{ADDRESS_ANNOTATION, LEASE_LABEL, lease_name},
    status,
};
use tokio_util::task::AbortOnDropHandle;

const RENEW: Duration = Duration::from_secs(10);
const RETRY: Duration = Duration::from_secs(1);
const DURATION_SECONDS: u32 = 40;

pub struct Announcement {
    leases: Api<Lease>,
    name: String,
    renewing: AbortOnDropHandle<()>,
}

impl Announcement {
    pub fn spawn(leases: Api<Lease>, replica: &str, address: SocketAddr) -> Self {
        let renewing =
            AbortOnDropHandle::new(tokio::spawn(renew(leases.clone(), replica.to_owned(), address)));
        Self { leases, name: lease_name(replica), renewing }
    }

    /// If this fails, the manager deletes the Lease once it has expired.
    pub async fn withdraw(self) {
        drop(self.renewing);
        let _ = tokio::time::timeout(RETRY, self.leases.delete(&self.name, &DeleteParams::default())).await;
    }
}

async fn renew(leases: Api<Lease>, replica: String, address: SocketAddr) {
    let (name, parameters) = (lease_name(&replica), PatchParams::apply("spokewire-proxy-server").force());
    let mut was_failing = false;
    loop {
        let lease = Patch::Apply(serde_json::json!({
            "apiVersion": "coordination.k8s.io/v1",
            "kind": "Lease",
            "metadata": {"name": name, "labels": {LEASE_LABEL: "true"}, "annotations": {ADDRESS_ANNOTATION: address}},
            "spec": {
                "holderIdentity": replica,
                "leaseDurationSeconds": DURATION_SECONDS,
                "renewTime": MicroTime(Timestamp::now()),
            },
        }));
        let failure = match tokio::time::timeout(RENEW, leases.patch(&name, &parameters, &lease)).await {
            Ok(written) => written.err().map(|error| status::chain(&error)),
            Err(late) => Some(late.to_string()),
        };
        if let Some(error) = failure.as_ref().filter(|_| !was_failing) {
            tracing::warn!(error, "could not renew this replica's Lease");
        }
        was_failing = failure.is_some();
        tokio::time::sleep(if was_failing { RETRY } else { RENEW }).await;
    }
}
