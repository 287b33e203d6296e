//! Every way in: Services, upgrades, identities and konnectivity clients, with the audit and the limits.

mod acting_as;
mod app;
mod audit;
mod certificates;
mod differential;
mod exposure;
mod issuer;
mod jwt;
pub mod konnectivity;
mod limits;
mod oidc;
mod python;
mod routing;
mod services;
mod shop;
mod spoke_tokens;
mod upgrades;

use http::{Request, request::Builder};
use serde_json::{Value, json};
use spokewire_api::spoke::SETTINGS_APPLIED;
use spokewire_tests::*;

const SELF_REVIEW: &str = "/apis/authentication.k8s.io/v1/selfsubjectreviews";

fn with_headers(request: Builder, headers: &[(&str, &str)]) -> Builder {
    headers.iter().fold(request, |request, (name, value)| request.header(*name, *value))
}

async fn get_with(caller: &Caller, path: &str, headers: &[(&str, &str)]) -> Reply {
    caller.send(with_headers(Request::get(path), headers).body("").must()).await
}

/// Asks the API server under `prefix` whom it takes the caller for.
async fn self_review(caller: &Caller, prefix: &str, headers: &[(&str, &str)]) -> Reply {
    let review = json!({"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"});
    let request = Request::post(format!("{prefix}{SELF_REVIEW}")).header("content-type", "application/json");
    caller.send(with_headers(request, headers).body(review.to_string()).must()).await
}

async fn seen_as(caller: &Caller, prefix: &str) -> Value {
    self_review(caller, prefix, &[]).await.with_status(201).must().json()["status"]["userInfo"].take()
}

/// Waits for a change of settings to show as this status, and returns that reply.
async fn becomes(caller: &Caller, path: &str, status: u16) -> Reply {
    eventually(&format!("{path} answers {status}"), async || caller.try_get(path).await?.with_status(status))
        .await
}

/// Changes a Spoke, and waits until its agent has the change.
async fn reconfigure(hub: &Hub, spoke: &str, spec: Value) {
    let generation = hub.edit_spoke(spoke, spec).await.metadata.generation;
    eventually("the agent has the settings", async || {
        let spoke = hub.spokes().get(spoke).await?;
        let observed = spoke.status.as_ref().and_then(|status| status.observed_generation);
        anyhow::ensure!(observed == generation && spoke.is(SETTINGS_APPLIED), "{:?}", spoke.status);
        Ok(())
    })
    .await;
}

/// The caller on each replica, of which only one holds a given tunnel.
fn on_each_replica(hub: &Hub, caller: &Caller) -> Vec<Caller> {
    hub.replicas().iter().map(|replica| caller.via(replica.ports.gateway.address)).collect()
}

fn header<'a>(reply: &'a Reply, name: &str) -> Option<&'a str> {
    reply.headers.get(name).map(|value| value.to_str().unwrap())
}
