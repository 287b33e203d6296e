//! The CustomResourceDefinitions: what the derive gives, and what it cannot express.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceColumnDefinition as Column, CustomResourceDefinition, JSON, JSONSchemaProps,
    JSONSchemaPropsOrArray, JSONSchemaPropsOrBool,
};
use kube::CustomResourceExt;
use serde_json::{Value, json};

use crate::{ProxyConfiguration, Spoke, configuration, rules, spoke};

/// Fields whose types are Kubernetes' own, with pages of description that are kept there.
const BORROWED: [&str; 6] =
    ["affinity", "conditions", "imagePullSecrets", "resources", "tolerations", "topologySpreadConstraints"];

/// The definitions of `ProxyConfiguration` and `Spoke`.
pub fn crds() -> [CustomResourceDefinition; 2] {
    let configuration_columns = [
        condition("Ready", configuration::READY, "status"),
        condition("TLS-Valid", configuration::TLS_PROFILE_VALID, "status"),
        column("Spokes", "integer", ".status.spokes.total"),
        column("Connected", "integer", ".status.spokes.connected"),
        column("Converged", "integer", ".status.spokes.converged"),
        column("Gateway", "string", ".status.gatewayUrl"),
        wide(column("Tunnel", "string", ".status.tunnelAddress")),
        wide(column("TLS-Hash", "string", ".status.tls.hash")),
    ];
    let spoke_columns = [
        condition("Registered", spoke::REGISTERED, "status"),
        condition("Connected", spoke::CONNECTED, "status"),
        condition("Settings", spoke::SETTINGS_APPLIED, "reason"),
        column("Kubernetes", "string", ".status.kubernetesVersion"),
        column("Agent", "string", ".status.agentVersion"),
        wide(condition("Reason", spoke::CONNECTED, "reason")),
        wide(column("Min-TLS", "string", ".status.tls.effectiveProfile.minTLSVersion")),
        wide(column("TLS-Hash", "string", ".status.tls.hash")),
    ];
    [
        finish(ProxyConfiguration::crd(), &configuration_columns, rules::configuration_name()),
        finish(Spoke::crd(), &spoke_columns, rules::spoke_name()),
    ]
}

fn column(name: &str, kind: &str, path: &str) -> Column {
    Column { name: name.into(), type_: kind.into(), json_path: path.into(), ..Column::default() }
}

fn condition(name: &str, kind: &str, field: &str) -> Column {
    column(name, "string", &format!(r#".status.conditions[?(@.type=="{kind}")].{field}"#))
}

fn wide(column: Column) -> Column {
    Column { priority: Some(1), ..column }
}

fn finish(mut crd: CustomResourceDefinition, columns: &[Column], rules: Value) -> CustomResourceDefinition {
    for version in &mut crd.spec.versions {
        let age = column("Age", "date", ".metadata.creationTimestamp");
        version.additional_printer_columns = Some([columns, &[age]].concat());
        let Some(root) = version.schema.as_mut().and_then(|schema| schema.open_api_v3_schema.as_mut()) else {
            continue;
        };
        root.required = None;
        root.x_kubernetes_validations = serde_json::from_value(rules.clone()).ok();
        tidy(root, true);
    }
    crd
}

fn tidy(schema: &mut JSONSchemaProps, describe: bool) {
    // A null is then dropped or defaulted, as it is in Kubernetes' own types.
    schema.nullable = None;
    if let Some(values) = &mut schema.enum_ {
        values.retain(|value| !value.0.is_null());
    }
    // Kubernetes has no unsigned formats, and a stored number that does not fit could not be read.
    if schema.format.as_deref().is_some_and(|format| format.starts_with("uint") || format == "int32") {
        schema.format = Some("int32".into());
        schema.maximum.get_or_insert(i32::MAX.into());
    }
    schema.description = schema.description.take().filter(|_| describe).map(|text| text.replace('\n', " "));
    for (name, field) in schema.properties.iter_mut().flatten() {
        let own = field.description.clone().filter(|_| describe);
        tidy(field, describe && !BORROWED.contains(&name.as_str()));
        field.description = field.description.take().or(own);
        match name.as_str() {
            "spec" => field.default = Some(JSON(json!({}))),
            "conditions" => {
                field.x_kubernetes_list_type = Some("map".into());
                field.x_kubernetes_list_map_keys = Some(vec!["type".into()]);
            }
            _ => {}
        }
    }
    if let Some(JSONSchemaPropsOrArray::Schema(item)) = &mut schema.items {
        tidy(item, describe);
    }
    if let Some(JSONSchemaPropsOrBool::Schema(value)) = &mut schema.additional_properties {
        tidy(value, describe);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn undescribed(schema: &Value, path: &str, found: &mut Vec<String>) {
        let fields = schema.get("items").unwrap_or(schema)["properties"].as_object();
        for (name, field) in fields.into_iter().flatten() {
            let path = format!("{path}.{name}");
            if field["description"].is_null() {
                found.push(path.clone());
            }
            if !BORROWED.contains(&name.as_str()) {
                undescribed(field, &path, found);
            }
        }
    }

    #[test]
    fn kubectl_explain_has_words_for_every_field() {
        let mut found = Vec::new();
        for crd in crds() {
            let schema = json!(crd.spec.versions[0].schema);
            undescribed(&schema["openAPIV3Schema"], &crd.spec.names.kind, &mut found);
        }
        assert_eq!(found, [""; 0]);
    }
}
