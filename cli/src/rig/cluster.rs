use std::{fs, path::PathBuf, sync::Arc, time::Duration};

use anyhow::Result;
use base64::{Engine, prelude::BASE64_STANDARD};
use kube::{Api, Client, Config, config::Kubeconfig};
use serde_json::{Value, json};

use super::{Authority, Port, Process, Rig, authority::new_key, write_private};
use crate::{account, output::Format, tools::Tool};

const SERVICE_NAMES: &[&str] = &["kubernetes", "kubernetes.default", "kubernetes.default.svc", "10.96.0.1"];

/// A real kube-apiserver, with no controllers: nothing runs pods, collects garbage or empties a namespace.
pub struct Cluster {
    pub name: String,
    pub rig: Arc<Rig>,
    /// Signs its serving certificate, and the client certificates that it accepts.
    pub authority: Authority,
    /// An administrator's, with one context that has the cluster's name.
    pub kubeconfig: PathBuf,
    pub port: Port,
    pub process: Process,
    config: Config,
}

impl Cluster {
    /// `args` are added to the API server's own, as in [`Process::set_args`].
    pub async fn start(rig: &Arc<Rig>, name: &str, args: &[String]) -> Result<Arc<Self>> {
        let folder = rig.state.join(name);
        fs::create_dir(&folder)?;
        let (authority, port, signer) = (Authority::new(name)?, Port::reserve()?, new_key()?);
        let (cert, key) = authority.server(SERVICE_NAMES)?.write(&folder.join("server"))?;
        let file = |name: &str, content: String| write_private(&folder.join(name), &content);
        let own_args = [
            "--bind-address=127.0.0.1".to_owned(),
            "--advertise-address=127.0.0.1".to_owned(),
            format!("--secure-port={}", port.number()),
            format!("--tls-cert-file={cert}"),
            format!("--tls-private-key-file={key}"),
            format!("--client-ca-file={}", file("ca.crt", authority.pem())?),
            format!("--service-account-key-file={}", file("accounts.pub", signer.public_key_pem())?),
            format!("--service-account-signing-key-file={}", file("accounts.key", signer.serialize_pem())?),
            "--service-account-issuer=https://kubernetes.default.svc.cluster.local".to_owned(),
            "--service-cluster-ip-range=10.96.0.0/16".to_owned(),
            "--authorization-mode=RBAC".to_owned(),
            // An Endpoints object may not hold a loopback address.
            "--endpoint-reconciler-type=none".to_owned(),
            // It would refuse every pod, since nothing makes the default ServiceAccounts.
            "--disable-admission-plugins=ServiceAccount".to_owned(),
            // Streaming lists need a newer etcd than some distributions have.
            "--feature-gates=WatchList=false".to_owned(),
        ];
        let program = Tool::ApiServer.locate().await?;
        let process =
            rig.process(name, program, own_args.into_iter().chain(rig.etcd_args(name)).collect())?;
        process.set_args(args);
        process.start()?;

        let admin = authority.client("admin", "system:masters")?;
        let admin = json!({
            "client-certificate-data": BASE64_STANDARD.encode(admin.certificate),
            "client-key-data": BASE64_STANDARD.encode(admin.key),
        });
        let text = kubeconfig(name, &format!("https://{port}"), &authority.pem(), "default", &admin)?;
        let mut config = Config::try_from(Kubeconfig::from_yaml(&text)?)?;
        config.proxy_url = None;
        let kubeconfig = file("admin.kubeconfig", text)?.into();
        let cluster =
            Self { name: name.into(), rig: rig.clone(), authority, kubeconfig, port, process, config };
        cluster.ready().await.map_err(|error| rig.etcd.check_alive().err().unwrap_or(error))?;
        cluster.aggregate_roles().await?;
        Ok(Arc::new(cluster))
    }

    pub async fn ready(&self) -> Result<()> {
        self.process.ready_at(self.config.clone()).await
    }

    pub fn url(&self) -> String {
        format!("https://{}", self.port)
    }

    /// An administrator's. A client belongs to the runtime that made it, so none is kept.
    pub fn connect(&self) -> Result<Client> {
        Ok(self.config.clone().try_into()?)
    }

    pub async fn account_token(&self, namespace: &str, account: &str) -> Result<String> {
        let accounts = Api::namespaced(self.connect()?, namespace);
        Ok(account::token(&accounts, account, Duration::from_secs(365 * 86_400)).await?.token)
    }

    /// Writes a kubeconfig with the rights that a pod of this ServiceAccount would have.
    pub async fn account_kubeconfig(&self, namespace: &str, account: &str) -> Result<String> {
        let user = json!({"token": self.account_token(namespace, account).await?});
        let file = self.kubeconfig.with_file_name(format!("{namespace}.{account}.kubeconfig"));
        write_private(&file, &kubeconfig(&self.name, &self.url(), &self.authority.pem(), namespace, &user)?)
    }
}

/// A kubeconfig whose one cluster, user and context are all called `name`.
pub fn kubeconfig(name: &str, server: &str, ca_pem: &str, namespace: &str, user: &Value) -> Result<String> {
    let cluster = json!({"server": server, "certificate-authority-data": BASE64_STANDARD.encode(ca_pem)});
    Format::Yaml.render(&json!({
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": name,
        "clusters": [{"name": name, "cluster": cluster}],
        "users": [{"name": name, "user": user}],
        "contexts": [{"name": name, "context": {"cluster": name, "user": name, "namespace": namespace}}],
    }))
}
