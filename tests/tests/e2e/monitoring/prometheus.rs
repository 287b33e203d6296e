//! A Prometheus that scrapes one hub over verified TLS, with the chart's token.

use std::net::SocketAddr;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use spokewire_cli::{rig::Process, tools::Tool};
use spokewire_tests::*;

use super::{Access, queries::RULE_FILE};

pub struct Prometheus {
    client: kube::Client,
    _process: Process,
    _port: Port,
}

impl Prometheus {
    pub async fn start(hub: &Hub) -> Self {
        let access = Access::of(hub).await;
        let ca_file = scratch_file("ca.crt", &access.ca_pem);
        let secured = |component: &str, mut fields: Value| {
            fields["authorization"] = json!({"type": "Bearer", "credentials": access.token});
            fields["tls_config"] = json!({"ca_file": ca_file, "server_name": access.host(component)});
            fields
        };
        let job = |component: &str, targets: Vec<SocketAddr>| {
            secured(
                component,
                json!({"job_name": component, "scheme": "https", "static_configs": [{"targets": targets}]}),
            )
        };
        let url = format!("https://{}/metrics/spokes", hub.replica(0).metrics);
        let discovery = secured("proxy-server", json!({"url": url, "refresh_interval": "1s"}));
        let config = json!({
            "global": {"scrape_interval": "2s", "evaluation_interval": "2s"},
            "rule_files": [RULE_FILE],
            "scrape_configs": [
                job("manager", vec![hub.manager(0).metrics.address]),
                job("proxy-server", hub.replicas().iter().map(|replica| replica.metrics.address).collect()),
                secured("proxy-server", json!({"job_name": "agents", "scheme": "https", "http_sd_configs": [discovery]})),
            ],
        });

        let port = Port::reserve().must();
        let args = vec![
            format!("--config.file={}", scratch_file("prometheus.yaml", &config.to_string())),
            format!("--storage.tsdb.path={}", scratch_folder().display()),
            format!("--web.listen-address={port}"),
        ];
        let process = hub
            .cluster
            .rig
            .process(&unique("prometheus"), Tool::Prometheus.locate().await.must(), args)
            .must();
        show_on_failure(&process);
        process.start().must();
        let mut config = kube::Config::new(format!("http://{port}").parse().must());
        (config.root_cert, config.default_retry) = (Some(Vec::new()), false);
        Self { client: config.try_into().must(), _process: process, _port: port }
    }

    /// The `data` of an answer under `/api/v1/`.
    pub async fn get(&self, path: &str) -> Result<Value> {
        let request = http::Request::get(format!("/api/v1/{path}")).body(Vec::new())?;
        Ok(self.client.request::<Value>(request).await?["data"].take())
    }

    pub async fn query(&self, query: &str) -> Result<Vec<Value>> {
        let encoded: String = query.bytes().map(|byte| format!("%{byte:02X}")).collect();
        Ok(serde_json::from_value(self.get(&format!("query?query={encoded}")).await?["result"].take())?)
    }

    async fn values(&self, query: &str) -> Result<Vec<f64>> {
        let value = |series: &Value| Ok(series["value"][1].as_str().context("no value")?.parse()?);
        self.query(query).await?.iter().map(value).collect()
    }

    pub async fn sees(&self, query: &str, expected: f64) {
        eventually(&format!("{query} is {expected}"), async || {
            let values = self.values(query).await?;
            ensure!(values == [expected], "{values:?}");
            Ok(())
        })
        .await;
    }

    pub async fn has_data(&self, query: &str) {
        eventually(&format!("{query} returns data"), async || {
            ensure!(self.values(query).await?.iter().any(|value| value.is_finite()), "nothing");
            Ok(())
        })
        .await;
    }
}
