//! Keeps docs/metrics.md equal to what is exported.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use spokewire_tests::*;

use super::Prometheus;

pub const DOCUMENT: &str = include_str!("../../../../docs/metrics.md");

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Series {
    component: String,
    name: String,
    kind: String,
    labels: BTreeSet<String>,
}

fn documented() -> BTreeSet<Series> {
    let mut all = BTreeSet::new();
    for section in DOCUMENT.split("\n### ").skip(1) {
        let components = match section.lines().next().unwrap_or_default() {
            "All three" => vec!["manager", "proxy-server", "agent"],
            one => vec![one],
        };
        for row in section.lines().filter(|line| line.starts_with("| `")) {
            let cells: Vec<_> = row.split('|').map(|cell| cell.trim().replace('`', "")).collect();
            all.extend(components.iter().map(|component| Series {
                component: component.to_string(),
                name: format!("spokewire_{}", cells[1]),
                kind: cells[2].clone(),
                labels: cells[3].split_terminator(", ").map(str::to_owned).collect(),
            }));
        }
    }
    all
}

async fn exported(prometheus: &Prometheus) -> Result<BTreeSet<Series>> {
    let (metadata, mut all) = (prometheus.get("metadata").await?, BTreeSet::new());
    // The last matcher leaves out what Prometheus itself records of each scrape.
    for series in prometheus.query(r#"{job=~".+",__name__!~"up|scrape_.*"}"#).await? {
        let labels = series["metric"].as_object().context("no labels")?;
        let label = |name: &str| {
            labels.get(name).and_then(|value| value.as_str()).with_context(|| format!("no {name}: {series}"))
        };
        let (sample, component, _) = (label("__name__")?, label("component")?, label("version")?);
        let histogram = sample
            .rsplit_once('_')
            .map(|(stem, _)| stem)
            .filter(|stem| metadata[stem][0]["type"] == "histogram");
        let name = histogram.unwrap_or(sample);
        let is_own = |label: &&String| {
            let from_discovery = *label == "spoke" && component == "agent";
            !from_discovery
                && !["__name__", "job", "instance", "component", "version", "le"].contains(&label.as_str())
        };
        all.insert(Series {
            component: component.to_owned(),
            name: name.to_owned(),
            kind: metadata[name][0]["type"].as_str().unwrap_or_default().to_owned(),
            labels: labels.keys().filter(is_own).cloned().collect(),
        });
    }
    Ok(all)
}

pub async fn assert_documented(prometheus: &Prometheus) {
    let documented = documented();
    eventually("docs/metrics.md lists what is exported", async || {
        let exported = exported(prometheus).await?;
        let (missing, extra) = (
            Vec::from_iter(exported.difference(&documented)),
            Vec::from_iter(documented.difference(&exported)),
        );
        ensure!(
            missing.is_empty() && extra.is_empty(),
            "not documented: {missing:#?}\nnot exported: {extra:#?}"
        );
        Ok(())
    })
    .await;
}
