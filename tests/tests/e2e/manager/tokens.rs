//! Join tokens and their Secrets.

use std::collections::BTreeSet;

use kube::api::DeleteParams;
use spokewire_api::{enrollment::Enrollment, names::join_secret, spoke::REGISTERED};
use spokewire_proto::JoinToken;

use super::*;

async fn join_secrets(hub: &Hub) -> Result<Vec<Secret>> {
    Ok(hub.api::<Secret>().list(&ListParams::default().labels("spokewire.io/spoke")).await?.items)
}

/// Waits until the Secret holds a token that the Spoke admits and that passes `check`.
async fn token_where(hub: &Hub, name: &str, check: impl Fn(&JoinToken) -> bool) -> JoinToken {
    eventually("the token is as wanted", async || {
        let token: JoinToken = secret_text(hub, &join_secret(name), "token").await?.parse()?;
        let record = Enrollment::of(&hub.spokes().get(name).await?).context("no record")?;
        ensure!(record.is_for_secret(&token.secret) && check(&token), "{:?}", token.hub.addresses);
        Ok(token)
    })
    .await
}

#[tokio::test]
async fn one_apply_registers_300_spokes_and_their_secrets_go_with_them() {
    let hub = managed(json!({})).await;
    let manifest: String = (0..300)
        .map(|number| {
            format!("---\napiVersion: spokewire.io/v1alpha1\nkind: Spoke\nmetadata:\n  name: edge-{number}\n")
        })
        .collect();
    hub.cluster.kubectl("apply --server-side -f -").stdin(manifest).ok().await;
    status_where(&hub, "all are counted", |status| (status.spokes.total == 300).then_some(())).await;
    let spokes = eventually("each awaits its agent", async || {
        let spokes = hub.spokes().list(&ListParams::default()).await?.items;
        let waiting = spokes.iter().filter_map(|spoke| spoke.condition(REGISTERED));
        let waiting = waiting.filter(|condition| condition.reason == "AwaitingAgent").count();
        ensure!(waiting == 300, "{waiting}");
        Ok(spokes)
    })
    .await;

    let mut secrets = BTreeSet::new();
    for secret in join_secrets(&hub).await.must() {
        let token: JoinToken = str::from_utf8(&secret.data.unwrap()["token"].0).must().parse().must();
        let spoke = spokes.iter().find(|spoke| spoke.metadata.name.as_ref() == Some(&token.spoke)).unwrap();
        assert!(Enrollment::of(spoke).unwrap().is_for_secret(&token.secret), "{}", token.spoke);
        secrets.insert(token.secret);
    }
    assert_eq!(secrets.len(), 300);

    hub.spokes().delete_collection(&DeleteParams::default(), &ListParams::default()).await.must();
    eventually("the Secrets are gone", async || {
        let left = join_secrets(&hub).await?.len();
        ensure!(left == 0, "{left}");
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn an_unused_token_is_repaired() {
    let hub = managed(json!({})).await;
    let first = hub.install.register("edge", json!({})).await.must();

    hub.configure(json!({"tunnel": {"address": "hub.example:443"}, "certificates": {"caGeneration": 2}}))
        .await;
    let moved = token_where(&hub, "edge", |token| token.hub.addresses == ["hub.example:443"]).await;
    assert!(moved.secret == first.secret, "a copy that was delivered must stay good");
    assert_ne!(moved.hub.ca_pem, first.hub.ca_pem);

    api(&hub, SECRET).delete("spoke-edge-join", &DeleteParams::default()).await.must();
    let second = token_where(&hub, "edge", |token| token.secret != first.secret).await;
    edit(&hub, SECRET, "spoke-edge-join", json!({"stringData": {"token": "damaged"}})).await;
    token_where(&hub, "edge", |token| token.secret != second.secret).await;
}

#[tokio::test]
async fn a_secret_left_while_no_manager_ran_admits_nobody() {
    let hub = managed(json!({})).await;
    let old = hub.install.register("reused", json!({})).await.must();
    hub.install.register("gone", json!({})).await.must();
    hub.manager(0).stop().await.must();
    hub.cluster.kubectl("delete spokes reused gone").ok().await;
    hub.cluster
        .apply(
            json!({"apiVersion": "spokewire.io/v1alpha1", "kind": "Spoke", "metadata": {"name": "reused"}}),
        )
        .await;

    hub.manager(0).restart().await.must();
    token_where(&hub, "reused", |token| token.secret != old.secret).await;
    eventually("the orphan is deleted", async || {
        ensure!(api(&hub, SECRET).get_opt("spoke-gone-join").await?.is_none());
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn an_expired_token_shows_in_the_status() {
    let (hub, name) = (Hub::shared().await, unique("late"));
    let spec = json!({"join": {"tokenLifetime": "3s"}});
    hub.cluster.apply(json!({"apiVersion": "spokewire.io/v1alpha1", "kind": "Spoke", "metadata": {"name": name}, "spec": spec})).await;
    let message = eventually("the token expires", async || {
        let spoke = hub.spokes().get(&name).await?;
        let condition = spoke.condition(REGISTERED).context("no condition")?;
        ensure!(condition.reason == "TokenExpired", "{condition:?}");
        Ok(condition.message.clone())
    });
    assert_has(message.await, "spec.join.generation");
}

#[tokio::test]
async fn replacing_a_spoke_from_its_manifest_keeps_its_agent() {
    let hub = Hub::shared().await;
    let spoke = hub.spoke().start().await;
    let manifest =
        json!({"apiVersion": "spokewire.io/v1alpha1", "kind": "Spoke", "metadata": {"name": spoke.name}});
    let replaced = hub.cluster.kubectl("replace -o json -f -").stdin(manifest.to_string()).json().await;
    assert_eq!(replaced["metadata"]["annotations"], Value::Null);
    spoke.agent.restart().await.must();
    assert!(
        Enrollment::of(&hub.spokes().get(&spoke.name).await.must())
            .unwrap()
            .is_for_secret(&spoke.token.secret)
    );
}
