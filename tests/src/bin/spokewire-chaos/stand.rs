//! What is under test: two API servers, a manager, three replicas and three spokes.

use std::sync::Arc;

use serde_json::json;
use spokewire_tests::*;

/// In the real spoke's namespace: a ConfigMap that says which spoke that is.
pub const NAMEPLATE: &str = "nameplate";

pub struct Stand {
    pub hub: Hub,
    pub manager: Arc<Component>,
    /// The first is never restarted, so that a leak has the whole run to grow.
    pub replicas: Vec<Arc<ProxyServer>>,
    /// The first agent is never restarted either. The last spoke's calls go to the real API server.
    pub spokes: Vec<TestSpoke>,
    /// The API servers of the other spokes.
    pub origins: [Origin; 2],
    pub caller: Caller,
}

impl Stand {
    pub async fn start() -> Self {
        let values = json!({"monitoring": {"plainHttp": true}, "proxyServer": {"drainTimeout": "5s"}});
        let (hub, _) = tokio::join!(Hub::builder().values(values).replicas(3).start(), Cluster::east());
        let origins = [Origin::start("steady"), Origin::start("edge")];
        let builders = origins.iter().map(|origin| origin.behind(&hub)).chain([hub.spoke().named("real")]);
        let starts = builders.map(|spoke| spoke.arg("--drain-timeout=5s").start_measured(&hub));
        let spokes = futures::future::join_all(starts).await;
        let caller = hub.caller(&hub.admin_of(&Vec::from_iter(&spokes)).await);
        let stand = Self { manager: hub.manager(0), replicas: hub.replicas(), hub, spokes, origins, caller };
        let real = stand.real();
        let (metadata, data) =
            (json!({"name": NAMEPLATE, "namespace": real.namespace}), json!({"spoke": real.name}));
        real.cluster
            .apply(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}))
            .await;
        stand.recovered().await;
        stand
    }

    pub fn real(&self) -> &TestSpoke {
        &self.spokes[self.origins.len()]
    }

    pub fn processes(&self) -> Vec<&Component> {
        let replicas = self.replicas.iter().map(|replica| &replica.component);
        replicas.chain(self.spokes.iter().map(|spoke| &spoke.agent)).chain([&*self.manager]).collect()
    }

    /// Waits until every replica serves every spoke. A process that has died by itself fails the run.
    pub async fn recovered(&self) {
        self.processes().iter().for_each(|process| process.check_alive().must());
        eventually("every replica serves every spoke", async || {
            for replica in &self.replicas {
                let mut connection = self.caller.via(replica.ports.gateway.address).connect().await?;
                for spoke in &self.spokes {
                    connection.get(&spoke.path("/version")).await?.with_status(200)?;
                }
            }
            Ok(())
        })
        .await;
    }
}
