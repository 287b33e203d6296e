//! Users of a hub, and their ways in.

use serde_json::json;
use spokewire_cli::rig;

use crate::{Caller, Hub, Must, Run, TestSpoke, User, scratch_file};

impl Hub {
    /// Lets the user reach these spokes' APIs and Services through the hub. It grants nothing on them.
    pub async fn allow(&self, user: &User, spokes: &[&str]) {
        let rules = json!([{
            "apiGroups": ["spokewire.io"],
            "resources": ["spokes/proxy", "spokes/services"],
            "verbs": ["use"],
            "resourceNames": spokes,
        }]);
        self.cluster.allow(&user.name, rules).await;
    }

    /// A new user who may reach these spokes, and do anything on them.
    pub async fn admin_of(&self, spokes: &[&TestSpoke]) -> User {
        let user = self.cluster.user("admin");
        self.allow(&user, &spokes.iter().map(|spoke| spoke.name.as_str()).collect::<Vec<_>>()).await;
        let everything = json!([
            {"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]},
            {"nonResourceURLs": ["*"], "verbs": ["*"]},
        ]);
        for spoke in spokes {
            spoke.cluster.allow(&format!("cluster:hub:{}", user.name), everything.clone()).await;
        }
        user
    }

    /// Calls the gateway with no credential, on any replica. See [`Caller::via`] for one replica.
    pub fn anonymous(&self) -> Caller {
        Caller::new(self.gateway.address, &self.gateway_ca)
    }

    pub fn caller(&self, user: &User) -> Caller {
        self.anonymous().token(&user.token)
    }

    /// The path of a kubeconfig that reaches the spoke through the gateway.
    pub fn kubeconfig(&self, user: &User, spoke: &str) -> String {
        let server = format!("https://{}/{spoke}", self.gateway.address);
        let text =
            rig::kubeconfig(spoke, &server, &self.gateway_ca, "default", &json!({"token": user.token}));
        scratch_file("kubeconfig", &text.must())
    }

    /// kubectl, through the gateway.
    pub fn kubectl(&self, user: &User, spoke: &str, args: &str) -> Run {
        Run::new("kubectl", args).kubeconfig(self.kubeconfig(user, spoke))
    }

    /// `kubectl get --raw`, with a path on the gateway. kubectl's versions differ on a server's own path.
    pub fn kubectl_raw(&self, user: &User, path: &str) -> Run {
        self.kubectl(user, "any", &format!("--server https://{} get --raw", self.gateway.address)).arg(path)
    }

    /// Helm, through the gateway.
    pub fn helm(&self, user: &User, spoke: &str, args: &str) -> Run {
        Run::new("helm", args).kubeconfig(self.kubeconfig(user, spoke))
    }

    /// The command line, as the hub cluster's administrator, who has a client certificate.
    pub fn spokewire(&self, args: &str) -> Run {
        Run::spokewire(args).kubeconfig(&self.cluster.kubeconfig)
    }
}
