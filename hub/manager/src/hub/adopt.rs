//! Takes over fields that others have added to an owned object.
//!
//! A forced apply restores the fields that it names, but leaves an added container, port or key. Once
//! the manager is their only owner, its next apply removes them. Labels and annotations are left to
//! whoever added them, since cloud controllers and `kubectl rollout restart` rely on theirs.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{FieldsV1, ManagedFieldsEntry};
use serde_json::{Map, Value};

use crate::FIELD_MANAGER;

/// `immutable` cannot be unset, and load balancers' controllers set the last two.
const NOT_TAKEN: [&str; 5] =
    ["f:metadata", "f:status", "f:immutable", "f:loadBalancerClass", "f:loadBalancerIP"];

/// The new `managedFields`, if others own any of the content.
pub fn adopted(entries: &[ManagedFieldsEntry]) -> Option<Vec<ManagedFieldsEntry>> {
    let is_ours = |entry: &ManagedFieldsEntry| {
        entry.manager.as_deref() == Some(FIELD_MANAGER) && entry.operation.as_deref() == Some("Apply")
    };
    let (ours, mut others): (Vec<_>, Vec<_>) = entries.iter().cloned().partition(is_ours);
    let mut content = Map::new();
    for entry in &mut others {
        if let Some(FieldsV1(Value::Object(fields))) = &mut entry.fields_v1 {
            merge(&mut content, take_content(fields));
        }
    }
    if content.is_empty() {
        return None;
    }
    let mut ours = ours.into_iter().next().unwrap_or_else(|| ManagedFieldsEntry {
        manager: Some(FIELD_MANAGER.into()),
        operation: Some("Apply".into()),
        fields_v1: None,
        subresource: None,
        ..entries[0].clone()
    });
    if let Some(FieldsV1(Value::Object(fields))) = ours.fields_v1.take() {
        merge(&mut content, fields);
    }
    ours.fields_v1 = Some(FieldsV1(content.into()));
    others.push(ours);
    Some(others)
}

/// Moves out of a field set all but [`NOT_TAKEN`], at the top and in a spec or a pod template.
fn take_content(fields: &mut Map<String, Value>) -> Map<String, Value> {
    let mut taken = Map::new();
    for (name, mut field) in std::mem::take(fields) {
        match (name.as_str(), field.as_object_mut()) {
            (kept, _) if NOT_TAKEN.contains(&kept) => drop(fields.insert(name, field)),
            ("f:spec" | "f:template", Some(inner)) => {
                let content = take_content(inner);
                taken.extend((!content.is_empty()).then(|| (name.clone(), content.into())));
                fields.extend((!inner.is_empty()).then_some(name).zip(Some(field)));
            }
            _ => drop(taken.insert(name, field)),
        }
    }
    taken
}

fn merge(into: &mut Map<String, Value>, from: Map<String, Value>) {
    for (name, field) in from {
        match (into.get_mut(&name), field) {
            (Some(Value::Object(into)), Value::Object(from)) => merge(into, from),
            (_, field) => drop(into.insert(name, field)),
        }
    }
}
