//! Services for tests. There is no cluster network, so the agent resolves each to a loopback server.

use std::net::SocketAddr;

use serde_json::{Value, json};
use spokewire_tests::*;
use tokio::sync::OnceCell;

use super::{app::App, on_each_replica};

/// A Service with these named ports.
pub fn service(namespace: &str, name: &str, ports: &[(&str, u16)]) -> Value {
    let ports: Vec<_> = ports.iter().map(|(name, port)| json!({"name": name, "port": port})).collect();
    let metadata = json!({"name": name, "namespace": namespace});
    json!({"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": {"ports": ports}})
}

/// The agent's flag.
pub fn resolve(namespace: &str, name: &str, port: u16, to: SocketAddr) -> String {
    format!("--resolve={name}.{namespace}.svc:{port}:{to}")
}

/// What comes between a spoke's prefix and a Service's own path.
pub fn proxy_path(namespace: &str, service: &str) -> String {
    format!("/api/v1/namespaces/{namespace}/services/{service}/proxy-service")
}

/// A spoke of the shared hub, for tests that change nothing about it.
pub struct Shop {
    pub hub: &'static Hub,
    pub spoke: TestSpoke,
    pub admin: User,
    pub app: App,
    /// Behind `hidden`, which is not exposed, and `guarded`, which is only called without the right to.
    pub untouched: Upstream,
    _servers: [Upstream; 3],
}

pub const NAMESPACE: &str = "shop";

impl Shop {
    pub async fn shared() -> &'static Self {
        static SHOP: OnceCell<Shop> = OnceCell::const_new();
        let (hub, cluster) = tokio::join!(Hub::shared(), Cluster::east());
        let shop = SHOP.get_or_init(|| Self::start(hub, cluster)).await;
        show_on_failure(&shop.spoke.agent);
        shop
    }

    async fn start(hub: &'static Hub, cluster: &Cluster) -> Self {
        let app = App::new();
        let (plain, untouched) = (Upstream::plain(app.router()), Upstream::plain(app.router()));
        let secure = Upstream::tls(app.router(), &["secure.shop.svc"]);
        let untrusted = Upstream::tls(app.router(), &["untrusted.shop.svc"]);
        let services = [
            ("web", 80, &plain),
            ("h2c", 8080, &plain),
            ("secure", 443, &secure),
            ("misnamed", 443, &secure),
            ("untrusted", 443, &untrusted),
            ("guarded", 80, &untouched),
            ("hidden", 80, &untouched),
        ];
        let mut objects =
            vec![json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": NAMESPACE}})];
        // The API server is the one Service here whose certificate the cluster's own CA signed.
        let mut exposed = vec![json!({"namespace": "default", "service": "kubernetes"})];
        let mut spoke =
            hub.spoke().named("shop").arg(resolve("default", "kubernetes", 443, cluster.port.address));
        for (name, port, server) in services {
            let mut object = service(NAMESPACE, name, &[("main", port)]);
            if name == "h2c" {
                object["spec"]["ports"][0]["appProtocol"] = "kubernetes.io/h2c".into();
            }
            objects.push(object);
            exposed.extend((name != "hidden").then(|| json!({"namespace": NAMESPACE, "service": name})));
            spoke = spoke.arg(resolve(NAMESPACE, name, port, server.address));
        }
        cluster.apply(objects.into()).await;
        let spoke = spoke
            .arg(format!("--service-ca-file={}", scratch_file("ca.crt", &secure.ca_pem)))
            .spec(json!({"exposedServices": exposed}))
            .values(json!({"allowedServices": ["*"]}))
            .start()
            .await;
        let admin = hub.admin_of(&[&spoke]).await;
        Self { hub, spoke, admin, app, untouched, _servers: [plain, secure, untrusted] }
    }

    pub fn path(&self, service: &str, path: &str) -> String {
        self.spoke.path(&format!("{}{path}", proxy_path(NAMESPACE, service)))
    }

    pub fn caller(&self) -> Caller {
        self.hub.caller(&self.admin)
    }

    /// On each replica, over each version of HTTP.
    pub fn callers(&self) -> Vec<Caller> {
        on_each_replica(self.hub, &self.caller()).iter().flat_map(Caller::both_versions).collect()
    }

    /// The name that routes to it.
    pub fn host(&self) -> String {
        format!("{}.fleet.test", self.spoke.name)
    }
}
