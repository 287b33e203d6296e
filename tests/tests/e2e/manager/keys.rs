//! Agents rotate their keys over the tunnel.

use std::{collections::BTreeSet, pin::pin};

use futures::TryStreamExt;
use kube::runtime::{WatchStreamExt, watcher};
use spokewire_api::enrollment::Enrollment;

use super::*;

async fn recorded_keys(hub: &Hub, name: &str) -> Result<Vec<String>> {
    Ok(Enrollment::of(&hub.spokes().get(name).await?).context("no record")?.keys)
}

/// Returns as soon as the object has changed `changes` times.
async fn after_changes<K>(api: Api<K>, name: &str, changes: usize)
where
    K: kube::Resource + Clone + serde::de::DeserializeOwned + std::fmt::Debug + Send + 'static,
{
    let config = watcher::Config::default().fields(&format!("metadata.name={name}"));
    let mut versions = pin!(watcher::watcher(api, config).applied_objects());
    for _ in 0..=changes {
        eventually("the rotation takes a step", async || Ok(versions.try_next().await?.map(drop))).await;
    }
}

#[tokio::test]
async fn keys_rotate_under_load_and_old_ones_are_forgotten() {
    let hub = Hub::shared().await;
    let spoke = hub.spoke().spec(json!({"keyLifetime": "2s"})).start().await;
    let load = Load::start(&hub.caller(&hub.admin_of(&[&spoke]).await), &spoke.path("/version")).await;
    let (first, mut seen) = (recorded_keys(hub, &spoke.name).await.must(), BTreeSet::new());
    eventually("three new keys have been recorded", async || {
        let keys = recorded_keys(hub, &spoke.name).await?;
        assert!(keys.len() <= 3, "{keys:?}");
        seen.extend(keys.iter().filter(|key| !first.contains(key)).cloned());
        ensure!(seen.len() >= 3 && !keys.iter().any(|key| first.contains(key)), "{keys:?}");
        Ok(())
    })
    .await;
    load.assert_none_failed().await;
}

/// Each step of a rotation ends in a write to the agent's Secret or to the Spoke.
#[tokio::test]
async fn an_agent_killed_after_any_step_of_a_rotation_comes_back_without_a_token() {
    let hub = Hub::shared().await;
    let spoke = hub.spoke().spec(json!({"keyLifetime": "1s"})).start().await;
    spoke.api::<Secret>().delete("spokewire-agent-join", &Default::default()).await.must();
    let first = recorded_keys(hub, &spoke.name).await.must();
    for changes in 1..=3 {
        after_changes(spoke.api::<Secret>(), "spokewire-agent-identity", changes).await;
        spoke.agent.restart().await.must();
        after_changes(hub.spokes(), &spoke.name, changes).await;
        spoke.agent.restart().await.must();
    }
    assert!(recorded_keys(hub, &spoke.name).await.must().iter().all(|key| !first.contains(key)));
}
