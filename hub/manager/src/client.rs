//! The manager's Kubernetes client: no request but a watch can hang, and lists and watches are counted.

use std::{collections::HashSet, sync::Arc, time::Duration};

use http::{Method, Request, Response, Uri};
use kube::{Client, client::Body};
use parking_lot::Mutex;
use prometheus_client::{
    metrics::{counter::Counter, histogram::Histogram, histogram::exponential_buckets},
    registry::Registry,
};
use tokio::time::{Instant, timeout};
use tower::BoxError;

use crate::metrics::{Labelled, histograms, seconds};

const DEADLINE: Duration = Duration::from_secs(30);

struct Meter {
    lists: Labelled<Counter>,
    list_seconds: Labelled<Histogram>,
    list_bytes: Labelled<Histogram>,
    watches: Labelled<Counter>,
    watch_restarts: Labelled<Counter>,
    /// The paths and selectors that have been watched.
    watched: Mutex<HashSet<String>>,
}

pub fn metered(client: Client, registry: &mut Registry) -> Client {
    let meter = Arc::new(Meter {
        lists: Labelled::default(),
        list_seconds: seconds(),
        list_bytes: histograms(|| Histogram::new(exponential_buckets(1024.0, 8.0, 6))),
        watches: Labelled::default(),
        watch_restarts: Labelled::default(),
        watched: Mutex::default(),
    });
    registry.register("api_lists", "List requests to the API server", meter.lists.clone());
    registry.register("api_list_duration_seconds", "How long a list took", meter.list_seconds.clone());
    registry.register("api_list_size_bytes", "How large a list's answer was", meter.list_bytes.clone());
    registry.register("api_watches", "Watch requests to the API server", meter.watches.clone());
    let help = "Watch requests that replaced an earlier one, which had timed out or failed";
    registry.register("api_watch_restarts", help, meter.watch_restarts.clone());

    let namespace = client.default_namespace().to_owned();
    Client::new(tower::service_fn(move |request| meter.clone().send(client.clone(), request)), namespace)
}

impl Meter {
    async fn send(
        self: Arc<Self>,
        client: Client,
        request: Request<Body>,
    ) -> Result<Response<Body>, BoxError> {
        let uri = request.uri();
        let resource = collection(uri).filter(|_| request.method() == Method::GET);
        let labels = resource.map(|resource| [("resource", resource.to_owned())]);
        let parameters = || uri.query().unwrap_or_default().split('&');
        if let Some(labels) = &labels
            && parameters().any(|parameter| parameter == "watch=true")
        {
            let selectors = parameters().filter(|parameter| parameter.contains("Selector="));
            let again = !self.watched.lock().insert(selectors.chain([uri.path()]).collect());
            self.watches.get_or_create(labels).inc();
            self.watch_restarts.get_or_create(labels).inc_by(again.into());
            return Ok(client.send(request).await?);
        }

        if let Some(labels) = &labels {
            self.lists.get_or_create(labels).inc();
        }
        let start = Instant::now();
        let exchange = async {
            let (head, body) = client.send(request).await?.into_parts();
            Ok::<_, kube::Error>((head, body.collect_bytes().await?))
        };
        let (head, body) =
            timeout(DEADLINE, exchange).await.map_err(|_| "the API server did not answer")??;
        if let Some(labels) = &labels {
            self.list_seconds.get_or_create(labels).observe(start.elapsed().as_secs_f64());
            self.list_bytes.get_or_create(labels).observe(body.len() as f64);
        }
        Ok(Response::from_parts(head, body.into()))
    }
}

/// The resource, if the path is that of a whole collection.
fn collection(uri: &Uri) -> Option<&str> {
    let segments: Vec<_> = uri.path().split('/').collect();
    match segments[..] {
        ["", "api", _, ref rest @ ..] | ["", "apis", _, _, ref rest @ ..] => match *rest {
            [resource] | ["namespaces", _, resource] => Some(resource),
            _ => None,
        },
        _ => None,
    }
}
