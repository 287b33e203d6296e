//! The queries in the chart's dashboard and alerts.

use std::fs;

use serde_json::Value;
use spokewire_tests::Must;

pub const RULE_FILE: &str =
    concat!(env!("CARGO_MANIFEST_DIR"), "/../deploy/charts/spokewire-hub/files/alerts.yaml");
const DASHBOARD: &str = include_str!("../../../../deploy/charts/spokewire-hub/files/dashboard.json");

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

pub fn rules() -> Vec<Value> {
    let file: Value = serde_saphyr::from_str(&fs::read_to_string(RULE_FILE).must()).must();
    items(&file["groups"]).flat_map(|group| items(&group["rules"])).cloned().collect()
}

/// With Grafana's variables filled in.
pub fn of_dashboard() -> Vec<String> {
    let dashboard: Value = serde_json::from_str(DASHBOARD).must();
    let targets = items(&dashboard["panels"]).flat_map(|panel| items(&panel["targets"]));
    let queries: Vec<_> = targets.map(|target| target["expr"].as_str().expect("a query")).collect();
    assert_eq!(queries.len(), DASHBOARD.matches(r#""expr""#).count());
    queries.iter().map(|query| query.replace("$__rate_interval", "1m").replace("$spoke", ".+")).collect()
}

/// An alert's whole query is empty while all is well, and also if it names a series wrongly.
pub fn selectors_of_alerts() -> Vec<String> {
    let selectors = |rule: &Value| {
        let query = rule["expr"].as_str().expect("a query");
        let selector = |(start, _)| query[start..].split_inclusive('}').next().map(str::to_owned);
        query.match_indices("spokewire_").filter_map(selector).collect::<Vec<_>>()
    };
    rules().iter().flat_map(selectors).collect()
}
