//! What the proxy-servers' Deployment is doing, as the API server stored it.

use kube::api::DynamicObject;
use spokewire_api::names::{PROXY_SERVER, TLS_PROFILE_HASH_ANNOTATION};

use super::objects::{condition, objection};
use crate::{metrics::Trigger, verdict::Verdict};

/// Why an apply replaces the pods, if it does.
pub fn trigger(before: Option<&DynamicObject>, after: &DynamicObject) -> Option<Trigger> {
    let Some(before) = before else {
        return (after.metadata.generation == Some(1)).then_some(Trigger::Create);
    };
    let [old, new] = [before, after].map(|deployment| &deployment.data["spec"]["template"]);
    let differs = |path: &str| old.pointer(path) != new.pointer(path);
    let hash = format!("/metadata/annotations/{}", TLS_PROFILE_HASH_ANNOTATION.replace('/', "~1"));
    [("/spec/containers/0/image", Trigger::Image), (&hash, Trigger::Tls), ("", Trigger::Config)]
        .into_iter()
        .find_map(|(path, trigger)| differs(path).then_some(trigger))
}

pub const PROGRESSING: &str = "Progressing";

pub fn progress(deployment: Option<&DynamicObject>) -> Verdict {
    let Some(deployment) = deployment else {
        return Verdict::no(PROGRESSING, format!("the Deployment {PROXY_SERVER} does not exist yet"));
    };
    let status = &deployment.data["status"];
    let wanted = deployment.data["spec"]["replicas"].as_u64().unwrap_or(1);
    let [all, updated, available] =
        ["replicas", "updatedReplicas", "availableReplicas"].map(|field| status[field].as_u64().unwrap_or(0));
    let observed = status["observedGeneration"].as_i64() == deployment.metadata.generation;
    if observed && [all, updated, available] == [wanted; 3] {
        return Verdict::yes("Available", "every proxy-server is up to date and available");
    }
    let refused = condition(status, "ReplicaFailure").and_then(|failure| failure["message"].as_str());
    match refused.or(objection(status, "Progressing")).filter(|_| observed) {
        Some(cause) => {
            Verdict::no("RolloutStalled", format!("the Deployment {PROXY_SERVER} is stuck: {cause}"))
        }
        None => Verdict::no(
            PROGRESSING,
            format!(
                "the Deployment {PROXY_SERVER} wants {wanted} replicas; {updated} are up to date and {available} available"
            ),
        ),
    }
}
