//! The command line's views of the fleet.

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use spokewire_cli::rig::PATIENCE;
use spokewire_tests::within;

use crate::{fleet::Fleet, load::under_load, session::Session};

pub async fn top_and_the_dashboard_show_the_traffic(fleet: &Fleet) -> Result<()> {
    under_load(&fleet.tunnel, async {
        let reading: Value = serde_json::from_str(&fleet.operator.run("spokewire top --output json").await?)?;
        assert_eq!(
            [&reading["replicas"], &reading["spokes"][0]["name"]],
            [&Value::from(2), &"edge-1".into()]
        );
        ensure!(reading["spokes"][0]["requestsPerSecond"].as_f64() > Some(0.0), "top shows {reading}");

        let mut dashboard = Session::start(&fleet.operator, "spokewire dashboard")?;
        let address = dashboard.expect("http://127.0.0.1").await?;
        let (page, secret) = address.split_once('#').context("the address holds no secret")?;
        let curl = format!("curl --fail --silent --noproxy '*' --oauth2-bearer {secret} {page}api/fleet");
        within(PATIENCE, "the dashboard shows requests", async || {
            let view: Value = serde_json::from_str(&fleet.operator.run(&curl).await?)?;
            ensure!(view["spokes"][0]["rates"]["requestsPerSecond"].as_f64() > Some(0.0), "it shows {view}");
            Ok(())
        })
        .await;
        Ok(())
    })
    .await
}

pub async fn doctor_finds_nothing_broken(fleet: &Fleet) -> Result<()> {
    fleet.operator.run("spokewire doctor edge-1").await.map(drop)
}

pub async fn top_falls_back_to_a_port_forward(fleet: &Fleet) -> Result<()> {
    let advertise = async |address: &str| {
        let patch = format!(r#"{{"spec": {{"gateway": {{"address": {address}}}}}}}"#);
        fleet
            .hub
            .run(&format!("kubectl patch proxyconfiguration/default --type merge --patch '{patch}'"))
            .await?;
        fleet.hub_is_ready().await
    };
    let closed = spokewire_tests::Port::reserve()?;
    advertise(&format!("\"{closed}\"")).await?;
    let table = fleet.operator.run("spokewire top --interval 100ms").await;
    advertise("null").await?;
    spokewire_tests::assert_has(table?, "edge-1");
    Ok(())
}
