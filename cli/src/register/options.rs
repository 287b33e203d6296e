//! The values of `register`'s flags.

use std::str::FromStr;

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use serde::Serialize;
use spokewire_api::{names::is_dns_label, settings::ExposedService};

/// An entry of the agent chart's `grants`.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Grant {
    cluster_role: String,
    #[serde(flatten)]
    pub grantee: Grantee,
    #[serde(skip_serializing_if = "Option::is_none")]
    namespace: Option<String>,
}

/// As the hub knows them.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Grantee {
    User(String),
    Group(String),
}

impl FromStr for Grant {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        const FORM: &str = "write ROLE=group:NAME, ROLE=user:NAME or ROLE=serviceaccount:NAMESPACE/NAME";
        let (role, grantee) = text.split_once('=').ok_or(FORM)?;
        let (kind, name) = grantee.split_once(':').ok_or(FORM)?;
        let (role, name) = (role.trim(), name.trim());
        let (namespace, role) =
            role.split_once('/').map_or((None, role), |(space, role)| (Some(space), role));
        if role.is_empty()
            || role.contains(['/', '%'])
            || name.is_empty()
            || text.trim().contains(char::is_control)
        {
            return Err(FORM.to_owned());
        }
        if let Some(namespace) = namespace.filter(|namespace| !is_dns_label(namespace)) {
            return Err(format!("{namespace:?} is not a namespace's name"));
        }
        if name.starts_with("cluster:hub:") {
            return Err("write the name as the hub knows it; the agent adds cluster:hub: itself".to_owned());
        }
        let grantee = match kind.trim().to_lowercase().as_str() {
            "user" => Grantee::User(name.to_owned()),
            "group" => Grantee::Group(name.to_owned()),
            "serviceaccount" | "sa" => {
                let (namespace, name) = name.split_once(['/', ':']).ok_or(FORM)?;
                Grantee::User(format!("system:serviceaccount:{namespace}:{name}"))
            }
            _ => return Err(FORM.to_owned()),
        };
        Ok(Self { cluster_role: role.to_owned(), grantee, namespace: namespace.map(str::to_owned) })
    }
}

pub fn service(text: &str) -> Result<ExposedService, String> {
    const FORM: &str =
        "write NAMESPACE/SERVICE or NAMESPACE/SERVICE:PORT, such as monitoring/prometheus:9090";
    let (namespace, rest) = text.trim().split_once('/').ok_or(FORM)?;
    let (service, port) = rest.split_once(':').map_or((rest, None), |(service, port)| (service, Some(port)));
    if service == "*" {
        return Err(
            "the hub exposes Services by name; a pattern fits only the agent's allowedServices".to_owned()
        );
    }
    if ![namespace, service].into_iter().chain(port).all(is_dns_label) {
        return Err(FORM.to_owned());
    }
    let port = match port.map(|port| (port, port.parse::<u16>())) {
        None => None,
        Some((_, Ok(number @ 1..))) => Some(IntOrString::Int(number.into())),
        Some((name, _)) if name.contains(char::is_alphabetic) => Some(IntOrString::String(name.to_owned())),
        Some(_) => return Err("a port is a name, or a number from 1 to 65535".to_owned()),
    };
    Ok(ExposedService { namespace: namespace.to_owned(), service: service.to_owned(), port, protocol: None })
}

pub fn label(text: &str) -> Result<(String, String), String> {
    let (key, value) = text.split_once('=').ok_or("write KEY=VALUE")?;
    Ok((key.trim().to_owned(), value.trim().to_owned()))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn reads_grants() {
        for (text, expected) in [
            ("view=group:ops", json!({"clusterRole": "view", "group": "ops"})),
            ("view = Group: Site Ops", json!({"clusterRole": "view", "group": "Site Ops"})),
            (
                "system:monitoring=user:oidc:a=b",
                json!({"clusterRole": "system:monitoring", "user": "oidc:a=b"}),
            ),
            (
                "shop/edit=sa:ci/bot",
                json!({"clusterRole": "edit", "namespace": "shop", "user": "system:serviceaccount:ci:bot"}),
            ),
        ] {
            assert_eq!(json!(text.parse::<Grant>().unwrap()), expected);
        }
        for text in [
            "view",
            "view=ops",
            "=group:ops",
            "view=group:",
            "view=team:ops",
            "A/view=user:a",
            "view=user:cluster:hub:a",
        ] {
            assert!(text.parse::<Grant>().is_err(), "{text}");
        }
    }

    #[test]
    fn reads_services() {
        for (text, port) in [("a/b", json!(null)), (" a/b:80", json!(80)), ("a/b:web", json!("web"))] {
            assert_eq!(json!(service(text).unwrap().port), port);
        }
        for text in ["b", "a/", "a/*", "a/b:", "a/b:0", "a/b:70000", "a/b/c"] {
            assert!(service(text).is_err(), "{text}");
        }
    }
}
