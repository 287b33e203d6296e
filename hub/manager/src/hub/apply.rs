//! Makes the cluster hold the planned objects, and writes nothing while it does.

use std::collections::{BTreeMap, BTreeSet};

use kube::{
    Api, Resource, ResourceExt,
    api::{DeleteParams, DynamicObject, Patch, PatchParams, PostParams},
};
use serde_json::json;
use spokewire_api::ProxyConfiguration;

use super::{
    adopt::adopted,
    inputs::Inputs,
    objects::{Desired, Key, Kind, MANAGED_BY_LABEL},
    plan::KONNECTIVITY_SECRETS,
};
use crate::{
    Context, FIELD_MANAGER, apply_params,
    digest::digest,
    failure::{Failure, Stage},
    verdict::Verdict,
};

pub const DRIFT_REPAIRED: &str = "DriftRepaired";

#[derive(Default)]
pub struct Applier {
    last: BTreeMap<Key, Applied>,
}

/// Digests of what was sent, and of what the API server made of it.
#[derive(PartialEq)]
struct Applied {
    sent: String,
    stored: String,
}

#[derive(Default)]
pub struct Outcome {
    applied: BTreeSet<Key>,
    pub failures: Vec<Failure>,
    /// For Events.
    pub notices: Vec<Verdict>,
}

impl Outcome {
    pub fn succeeded(&self, kind: Kind, name: &str) -> bool {
        self.applied.contains(&kind.named(name))
    }
}

impl Applier {
    /// Applies `objects` in order and prunes the rest, but for `spared`. `inputs` then holds the results.
    pub async fn apply(
        &mut self,
        context: &Context,
        objects: &[Desired],
        spared: &[Key],
        inputs: &mut Inputs,
    ) -> Outcome {
        let mut outcome = Outcome::default();
        for desired in objects {
            let key = &desired.key;
            if !desired.after.iter().all(|earlier| outcome.applied.contains(earlier)) {
                continue;
            }
            match self
                .apply_one(context, desired, inputs)
                .await
                .map_err(Stage::Apply.cannot(format!("apply {key}")))
            {
                Ok(repaired) => {
                    outcome.applied.insert(key.clone());
                    let notice = || {
                        Verdict::yes(
                            DRIFT_REPAIRED,
                            format!("{key} had been edited or deleted, and was restored"),
                        )
                    };
                    outcome.notices.extend(repaired.then(notice));
                }
                Err(failure) => outcome.failures.push(failure),
            }
        }

        let wanted = |key: &Key| spared.contains(key) || objects.iter().any(|desired| desired.key == *key);
        self.last.retain(|key, _| wanted(key));
        // Backwards, so that a deny-all policy goes before the allows that it is named after.
        for (key, _) in
            inputs.objects.iter().rev().filter(|(key, live)| !wanted(key) && is_prunable(key, live))
        {
            let deleted =
                inputs.api(context, key.kind).delete_opt(&key.name, &DeleteParams::background()).await;
            match deleted.map_err(Stage::Prune.cannot(format!("delete {key}"))) {
                Ok(_) => outcome
                    .notices
                    .push(Verdict::yes("Pruned", format!("deleted {key}, which is no longer wanted"))),
                Err(failure) => outcome.failures.push(failure),
            }
        }
        outcome
    }

    /// Says whether it undid someone's change.
    async fn apply_one(
        &mut self,
        context: &Context,
        desired: &Desired,
        inputs: &mut Inputs,
    ) -> kube::Result<bool> {
        let key = &desired.key;
        let object = complete(desired, inputs)?;
        let (sent, live) = (digest(&object), inputs.objects.get(key));
        let found = live.map(content_digest);
        let last = self.last.get(key).filter(|last| last.sent == sent);
        if last.is_some_and(|last| Some(&last.stored) == found.as_ref()) {
            return Ok(false);
        }
        let drifted = last.is_some();

        let result = write(&inputs.api(context, key.kind), object, live, desired).await?;
        let stored = content_digest(&result);
        let changed = found.as_ref() != Some(&stored);
        if changed {
            tracing::info!("applied {key}");
        }
        self.last.insert(key.clone(), Applied { sent, stored });
        inputs.objects.insert(key.clone(), result);
        Ok(drifted && changed)
    }
}

/// Adds the type, and the owner by which an uninstall removes the object.
fn complete(desired: &Desired, inputs: &Inputs) -> kube::Result<DynamicObject> {
    let (api, mut body) = (&inputs.apis[&desired.key.kind], desired.body.clone());
    body["apiVersion"] = api.api_version.as_str().into();
    body["kind"] = api.kind.as_str().into();
    let mut object: DynamicObject = serde_json::from_value(body).map_err(kube::Error::SerdeError)?;
    let owner = inputs.configuration.as_ref().filter(|_| !desired.key.kind.lasts());
    object.metadata.owner_references =
        owner.and_then(|owner| owner.controller_owner_ref(&())).map(|mut owner| {
            // Blocking would need a right to the owner's finalizers.
            owner.block_owner_deletion = None;
            vec![owner]
        });
    Ok(object)
}

async fn write(
    api: &Api<DynamicObject>,
    mut object: DynamicObject,
    mut live: Option<&DynamicObject>,
    desired: &Desired,
) -> kube::Result<DynamicObject> {
    let name = &desired.key.name;
    if live.is_some_and(|live| is_frozen_secret(live, desired)) {
        api.delete(name, &DeleteParams::background()).await?;
        live = None;
    }
    let mut version = live.and_then(ResourceExt::resource_version);
    if let Some(fields) = live.and_then(|live| adopted(live.managed_fields())) {
        let patch = json!({"metadata": {"resourceVersion": version, "managedFields": fields}});
        version = api.patch(name, &PatchParams::default(), &Patch::Merge(patch)).await?.resource_version();
    }
    if desired.irreplaceable {
        // An apply cannot insist that the object is absent, and must never overwrite a CA just restored.
        if live.is_none() && desired.key.kind == Kind::Secret {
            return api
                .create(&PostParams { field_manager: Some(FIELD_MANAGER.into()), dry_run: false }, &object)
                .await;
        }
        object.metadata.resource_version = version;
    }
    api.patch(name, &apply_params(), &Patch::Apply(object)).await
}

/// Such a Secret can only be deleted and made again, which is too great a risk for the CA's.
fn is_frozen_secret(live: &DynamicObject, desired: &Desired) -> bool {
    let frozen = live.data["immutable"] == true || live.data["type"] != desired.body["type"];
    frozen && desired.key.kind == Kind::Secret && !desired.irreplaceable
}

fn content_digest(object: &DynamicObject) -> String {
    let fields = object.data.as_object().into_iter().flatten();
    let content: Vec<_> = fields.filter(|(name, _)| *name != "status").collect();
    digest(&(content, object.labels(), object.annotations(), object.owner_references()))
}

/// The label is not enough: some controllers copy labels to objects of their own.
fn is_prunable(key: &Key, live: &DynamicObject) -> bool {
    let owned = live.owner_references().iter().any(|owner| owner.kind == ProxyConfiguration::kind(&()));
    let labelled = live.labels().get(MANAGED_BY_LABEL).is_some_and(|manager| manager == FIELD_MANAGER);
    let ours =
        if key.kind.lasts() { labelled && KONNECTIVITY_SECRETS.contains(&key.name.as_str()) } else { owned };
    ours && live.metadata.deletion_timestamp.is_none()
}
