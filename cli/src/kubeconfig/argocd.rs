//! Cluster Secrets in Argo CD's declarative format.

use std::time::Duration;

use anyhow::{Context, Result};
use base64::{Engine, prelude::BASE64_STANDARD};
use kube::Api;
use serde_json::{Value, json};

use super::{Route, Transport};
use crate::{account, hub::Hub, output::note, wait};

#[derive(clap::Args)]
#[command(next_help_heading = "For -o argocd")]
pub struct Account {
    /// The hub ServiceAccount that Argo CD acts as
    #[arg(long, value_name = "NAMESPACE/NAME", required_if_eq("output", "argocd"))]
    service_account: Option<String>,
    /// How long its token should last. The API server may shorten it
    #[arg(long, value_name = "DURATION", default_value = "90d", value_parser = wait::duration)]
    duration: Duration,
}

impl Account {
    pub fn is_given(&self) -> bool {
        self.service_account.is_some()
    }

    pub async fn secrets(
        &self,
        hub: &Hub,
        routes: &[Route],
        transport: &Transport,
        prefix: &str,
    ) -> Result<Value> {
        let account = self.service_account.as_deref().and_then(|account| account.split_once(['/', ':']));
        let (namespace, name) = account.context("write --service-account NAMESPACE/NAME")?;
        let issued =
            account::token(&Api::namespaced(hub.client.clone(), namespace), name, self.duration).await?;
        note(format_args!("The token expires at {}; run this again before then.", issued.expires));

        let mut tls = json!({"insecure": false});
        if let Some(pem) = &transport.ca_pem {
            tls["caData"] = BASE64_STANDARD.encode(pem).into();
        }
        if let Some(name) = &transport.server_name {
            tls["serverName"] = json!(name);
        }
        let config = json!({"bearerToken": issued.token, "tlsClientConfig": tls}).to_string();
        let secret = |Route { spoke, server }: &Route| {
            json!({
                "apiVersion": "v1",
                "kind": "Secret",
                "metadata": {
                    "name": format!("spokewire-{spoke}"),
                    "labels": {"argocd.argoproj.io/secret-type": "cluster"},
                },
                "stringData": {"name": format!("{prefix}{spoke}"), "server": server, "config": config},
            })
        };
        Ok(json!({"apiVersion": "v1", "kind": "List", "items": routes.iter().map(secret).collect::<Value>()}))
    }
}
