use serde_json::{Value, json};
use spokewire_cli::chart::HUB;
use spokewire_tests::*;

use super::{find, render, template};

#[tokio::test]
async fn the_rules_come_only_with_their_api_and_carry_the_monitoring_labels() {
    let values = json!({"monitoring": {"labels": {"release": "007"}}});
    assert!(render(&HUB, &values).await.iter().all(|object| object["kind"] != "PrometheusRule"));

    let with_api =
        template(&HUB, &values).await.arg("--api-versions=monitoring.coreos.com/v1/PrometheusRule");
    let objects: Vec<Value> = serde_saphyr::from_multiple(&with_api.ok().await).must();
    let file = |name: &str| std::fs::read_to_string(HUB.unpack().must().join("files").join(name)).must();
    let (rule, dashboard) =
        (find(&objects, "PrometheusRule", "spokewire"), find(&objects, "ConfigMap", "spokewire-dashboard"));
    assert_eq!(rule["spec"], serde_saphyr::from_str::<Value>(&file("alerts.yaml")).must());
    assert_eq!(rule["metadata"]["labels"]["release"], "007");
    assert_eq!(dashboard["data"]["spokewire.json"], file("dashboard.json"));
    assert_eq!(dashboard["metadata"]["labels"]["grafana_dashboard"], "1");
}
