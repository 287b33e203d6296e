//! Events about the `ProxyConfiguration`. kube's recorder would drop a repeated reason's new message.

use k8s_openapi::{api::events::v1::Event, apimachinery::pkg::apis::meta::v1::MicroTime, jiff::Timestamp};
use kube::{
    Api, Resource,
    api::{ObjectMeta, PostParams},
};
use spokewire_api::ProxyConfiguration;

use crate::{Context, failure::Stage, verdict::Verdict};

/// A verdict that does not hold is a warning. A failure is counted, but not tried again.
pub async fn publish(context: &Context, about: &ProxyConfiguration, verdict: &Verdict) {
    let event = Event {
        metadata: ObjectMeta { generate_name: Some("spokewire-".into()), ..ObjectMeta::default() },
        regarding: Some(about.object_ref(&())),
        type_: Some(if verdict.holds == Some(false) { "Warning" } else { "Normal" }.into()),
        reason: Some(verdict.reason.into()),
        note: Some(verdict.message.clone()),
        action: Some("Reconcile".into()),
        event_time: Some(MicroTime(Timestamp::now())),
        reporting_controller: Some("spokewire.io/manager".into()),
        reporting_instance: Some(context.name.clone()),
        ..Event::default()
    };
    match verdict.holds {
        Some(false) => tracing::warn!(reason = verdict.reason, "{}", verdict.message),
        _ => tracing::info!(reason = verdict.reason, "{}", verdict.message),
    }
    // Kubernetes keeps the Events of cluster-scoped objects in this namespace.
    let created =
        Api::namespaced(context.client.clone(), "default").create(&PostParams::default(), &event).await;
    if let Err(failure) = created.map_err(Stage::Event.cannot("create an Event")) {
        context.metrics.failed(&failure);
    }
}
