//! Which of the optional APIs the cluster serves. Asking needs no right, where watching CRDs would.

use std::{collections::BTreeMap, time::Duration};

use kube::{
    Client,
    api::{ApiResource, GroupVersionKind},
};
use tokio::sync::watch;

use super::objects::Kind;
use crate::{Context, failure::Stage};

const INTERVAL: Duration = Duration::from_secs(5);

/// Empty until the API server has answered.
pub type Apis = BTreeMap<Kind, ApiResource>;

/// Never ends.
pub async fn run(context: &Context, apis: &watch::Sender<Apis>) {
    loop {
        let known = apis.borrow().clone();
        match discover(&context.client, &known).await.map_err(Stage::Discovery.cannot("discover the APIs")) {
            Ok(found) if found != known => drop(apis.send_replace(found)),
            Ok(_) => {}
            Err(failure) => context.metrics.failed(&failure),
        }
        tokio::time::sleep(INTERVAL).await;
    }
}

async fn discover(client: &Client, known: &Apis) -> kube::Result<Apis> {
    let mut apis: Apis = Kind::BUILT_IN.map(|kind| (kind, resource(kind, "v1"))).into();
    let groups = client.list_api_groups().await?.groups;
    let served = |api: &ApiResource| {
        groups
            .iter()
            .flat_map(|group| &group.versions)
            .any(|version| version.group_version == api.api_version)
    };
    for kind in Kind::OPTIONAL {
        for api in kind.home().versions.iter().map(|version| resource(kind, version)).filter(served) {
            // An aggregated API that is down for a while has not been uninstalled.
            let listed = client.list_api_group_resources(&api.api_version).await;
            let has_kind =
                listed.map(|list| list.resources.iter().any(|resource| resource.name == api.plural));
            if has_kind.unwrap_or_else(|_| known.get(&kind) == Some(&api)) {
                apis.insert(kind, api);
                break;
            }
        }
    }
    Ok(apis)
}

fn resource(kind: Kind, version: &str) -> ApiResource {
    let home = kind.home();
    ApiResource::from_gvk_with_plural(&GroupVersionKind::gvk(home.group, version, home.kind), home.plural)
}
