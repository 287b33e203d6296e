//! Pods are replaced under load, and callers do not notice.

use std::{collections::BTreeSet, time::Duration};

use anyhow::{Context, Result, ensure};
use futures::future::{join_all, try_join_all};
use k8s_openapi::{api::apps::v1::Deployment, jiff::Timestamp};
use kube::ResourceExt;
use spokewire_api::{Spoke, enrollment::Enrollment, names::TLS_PROFILE_HASH_ANNOTATION};

use crate::{
    fleet::{AGENT, Fleet, HUB},
    load::under_load,
    session::Session,
    streams::Transport,
    witness::{Witness, is_stopping},
};

const DRAIN_SECONDS: i64 = 12;

async fn open_execs(fleet: &Fleet) -> Result<Vec<Session>> {
    try_join_all([Transport::WebSocket, Transport::Spdy].map(async |transport| {
        let line = format!("{} exec -i toolbox -- cat", transport.kubectl());
        let mut session = Session::start(&fleet.tunnel, &line)?;
        session.echo().await.map(|()| session)
    }))
    .await
}

pub async fn a_tls_rotation_rolls_the_hub_once_and_fails_nothing(fleet: &Fleet) -> Result<()> {
    let rotate = async |preset: &str| {
        fleet.operator.run(&format!("spokewire tls set {preset} --wait")).await?;
        fleet.hub_is_ready().await?;
        let spoke: Spoke = fleet.hub.get("spoke/edge-1").await?;
        let tls = spoke.status.and_then(|status| status.tls).context("the Spoke reports no TLS")?;
        let deployment: Deployment =
            fleet.hub.get(&format!("deployment/spokewire-proxy-server {HUB}")).await?;
        let revision: u32 = deployment.annotations()["deployment.kubernetes.io/revision"].parse()?;
        let annotations = deployment.spec.and_then(|spec| spec.template.metadata?.annotations);
        assert_eq!(annotations.unwrap_or_default().get(TLS_PROFILE_HASH_ANNOTATION), Some(&tls.hash));
        anyhow::Ok((revision, tls.effective_profile.min_tls_version.unwrap_or_default()))
    };
    let (revision, _) = rotate("intermediate").await?;
    fleet.settled().await;
    let (agents, first_replicas) =
        (fleet.spoke_witness.names("agent"), fleet.hub_witness.names("proxy-server"));
    let started = fleet.hub_witness.history().len();

    under_load(&fleet.tunnel, async {
        let mut execs = open_execs(fleet).await?;
        for (step, preset, version) in [(1, "modern", "VersionTLS13"), (2, "intermediate", "VersionTLS12")] {
            assert_eq!(rotate(preset).await?, (revision + step, version.to_owned()));
        }
        // Only the replicas that carry the execs and the watch have a reason to stay.
        fleet
            .hub_witness
            .until_gone(|pod| is_stopping(pod) && !first_replicas.contains(&pod.name_any()))
            .await;
        try_join_all(execs.iter_mut().map(Session::echo)).await.map(drop)
    })
    .await?;
    fleet.settled().await;

    assert_eq!(fleet.hub_witness.history().len() - started, 4, "two rollouts of two replicas");
    assert_eq!(fleet.spoke_witness.names("agent"), agents);
    let restarts = "jsonpath={.items[*].status.containerStatuses[*].restartCount}";
    assert_eq!(fleet.spoke.run(&format!("kubectl {AGENT} get pods --output '{restarts}'")).await?, "0");
    Ok(())
}

pub async fn an_agent_is_upgraded_through_its_own_tunnel(fleet: &Fleet) -> Result<()> {
    let enrollment = async || anyhow::Ok(Enrollment::of(&fleet.hub.get("spoke/edge-1").await?));
    let (before, old) = (enrollment().await?, fleet.spoke_witness.names("agent"));

    under_load(&fleet.tunnel, async {
        fleet.upgrade_agent("--wait --set joinToken=,logLevel=debug").await?;
        fleet.spoke_witness.until_gone(|pod| old.contains(&pod.name_any()) && !is_stopping(pod)).await;
        Ok(())
    })
    .await?;
    replaced(&fleet.spoke_witness, &old).await;

    let secrets =
        format!("kubectl {AGENT} get secrets --selector app.kubernetes.io/name=spokewire --output name");
    assert_eq!(fleet.tunnel.run(&secrets).await?, "secret/spokewire-agent-identity");
    assert_eq!(enrollment().await?, before);
    Ok(())
}

pub async fn a_bad_agent_image_leaves_the_old_pod_serving(fleet: &Fleet) -> Result<()> {
    let old = fleet.spoke_witness.names("agent");
    under_load(&fleet.tunnel, async {
        fleet.upgrade_agent("--set image=localhost/no-such-image:1,imagePullPolicy=Never").await?;
        fleet.tunnel.eventually(&format!("kubectl {AGENT} get pods | grep ErrImageNeverPull")).await;
        fleet.tunnel.run(&format!("helm rollback spokewire-agent {AGENT} --wait")).await?;
        fleet.spoke_witness.until_gone(|pod| !old.contains(&pod.name_any())).await;
        assert_eq!(fleet.spoke_witness.names("agent"), old);
        Ok(())
    })
    .await
}

pub async fn rolling_hub_then_agents_keeps_exec_to_the_deadline(fleet: &Fleet) -> Result<()> {
    let old = fleet.spoke_witness.names("agent");
    fleet.upgrade_agent(&format!("--wait --set replicas=2,drainTimeout={DRAIN_SECONDS}s")).await?;
    replaced(&fleet.spoke_witness, &old).await;
    let old = fleet.hub_witness.names("proxy-server");
    fleet.upgrade_hub(&format!("proxyServer.drainTimeout={DRAIN_SECONDS}s")).await?;
    replaced(&fleet.hub_witness, &old).await;

    under_load(&fleet.tunnel, async {
        let hub = fleet.upgrade_hub("proxyServer.podLabels.rolled=once,manager.podLabels.rolled=once");
        execs_last_to_the_deadline(fleet, &fleet.hub_witness, "proxy-server", hub).await?;
        let agents = fleet.upgrade_agent("--wait --set podLabels.rolled=once");
        execs_last_to_the_deadline(fleet, &fleet.spoke_witness, "agent", agents).await
    })
    .await
}

async fn execs_last_to_the_deadline(
    fleet: &Fleet,
    witness: &Witness,
    component: &str,
    roll: impl Future<Output = Result<()>>,
) -> Result<()> {
    let old = witness.names(component);
    let ends = join_all(open_execs(fleet).await?.into_iter().map(async |mut exec| {
        while exec.echo().await.is_ok() {
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
        Timestamp::now().as_second()
    }));
    let (ends, ()) = tokio::try_join!(async { Ok(ends.await) }, roll)?;
    replaced(witness, &old).await;

    let first_stop = witness.first_stop(&old).context("no pod was told to stop")?;
    for end in ends {
        let lived = end - first_stop;
        ensure!(lived >= DRAIN_SECONDS, "an exec ended {lived} s into the {component}'s drain");
    }
    Ok(())
}

async fn replaced(witness: &Witness, old: &BTreeSet<String>) {
    witness.until_gone(|pod| old.contains(&pod.name_any())).await
}
