//! Puts objects into a cluster, and stands in for the one controller that RBAC needs.

use std::collections::HashMap;

use anyhow::{Context, Result};
use k8s_openapi::api::rbac::v1::{ClusterRole, PolicyRule};
use kube::{
    Api, Client, ResourceExt,
    api::{ApiResource, DynamicObject, GroupVersionKind, ListParams, Patch, PatchParams},
    core::{Selector, SelectorExt},
    discovery::{self, Scope},
};
use serde_json::{Value, json};

use super::{Cluster, PATIENCE};
use crate::{
    chart::Chart,
    wait::{self, Poll},
};

impl Cluster {
    /// Applies objects in order, server-side. `namespace` is for those that need one and name none.
    pub async fn apply_all(&self, namespace: &str, objects: &[Value]) -> Result<()> {
        let client = self.connect()?;
        let params = PatchParams::apply("spokewire-rig").force();
        let mut kinds = HashMap::new();
        for object in objects {
            let typed: DynamicObject = serde_json::from_value(object.clone())?;
            let kind = GroupVersionKind::try_from(typed.types.as_ref().context("an object has no kind")?)?;
            if !kinds.contains_key(&kind) {
                kinds.insert(kind.clone(), discover(&client, &kind).await?);
            }
            let api = match &kinds[&kind] {
                (resource, Scope::Cluster) => Api::<DynamicObject>::all_with(client.clone(), resource),
                (resource, Scope::Namespaced) => {
                    let namespace = typed.metadata.namespace.as_deref().unwrap_or(namespace);
                    Api::namespaced_with(client.clone(), namespace, resource)
                }
            };
            let name = typed.name_any();
            let applied = api.patch(&name, &params, &Patch::Apply(object)).await;
            applied.with_context(|| format!("cannot apply {} {name} to {}", kind.kind, self.name))?;
        }
        Ok(())
    }

    /// Installs or upgrades a chart, and returns the arguments of its Deployment's container.
    pub async fn install(&self, chart: &Chart, namespace: &str, values: &Value) -> Result<Vec<String>> {
        let mut objects =
            vec![json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}})];
        objects.extend(serde_saphyr::from_multiple::<Value>(&chart.render(namespace, values).await?)?);
        objects.retain(Value::is_object);
        self.apply_all(namespace, &objects).await?;
        let deployment = objects.iter().find(|object| object["kind"] == "Deployment");
        let args =
            deployment.and_then(|deployment| deployment.pointer("/spec/template/spec/containers/0/args"));
        let args: Vec<String> = serde_json::from_value(args.context("the chart has no Deployment")?.clone())?;
        // The kubelet would undo this escape.
        Ok(args.iter().map(|arg| arg.replace("$$", "$")).collect())
    }

    /// Fills view, edit, admin and other aggregated roles, as kube-controller-manager would.
    pub async fn aggregate_roles(&self) -> Result<()> {
        let api = Api::<ClusterRole>::all(self.connect()?);
        let roles = api.list(&ListParams::default()).await?.items;
        for role in roles.iter().filter(|role| role.aggregation_rule.is_some()) {
            let patch = Patch::Merge(json!({"rules": rules_of(role, &roles)?}));
            api.patch(&role.name_any(), &PatchParams::default(), &patch).await?;
        }
        Ok(())
    }
}

/// A kind is served a moment after its CRD is made.
async fn discover(client: &Client, kind: &GroupVersionKind) -> Result<(ApiResource, Scope)> {
    wait::until(&format!("the kind {} to be served", kind.kind), PATIENCE / 4, || async {
        Ok(match discovery::pinned_kind(client, kind).await {
            Ok((resource, capabilities)) => Poll::Done((resource, capabilities.scope)),
            Err(error) => Poll::Pending(error.to_string()),
        })
    })
    .await
}

fn rules_of(role: &ClusterRole, all: &[ClusterRole]) -> Result<Vec<PolicyRule>> {
    let Some(aggregation) = &role.aggregation_rule else { return Ok(role.rules.clone().unwrap_or_default()) };
    let mut rules = Vec::new();
    for selector in aggregation.cluster_role_selectors.iter().flatten() {
        let selector = Selector::try_from(selector.clone())?;
        for part in all.iter().filter(|&part| part != role && selector.matches(part.labels())) {
            rules.extend(rules_of(part, all)?);
        }
    }
    Ok(rules)
}
