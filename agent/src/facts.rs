//! What the agent tells the hub about its cluster.

use std::{sync::Arc, time::Duration};

use tokio::sync::watch;

use crate::settings::Applied;

const REFRESH: Duration = Duration::from_secs(60);
const RETRY: Duration = Duration::from_secs(5);

#[derive(Clone, Default, PartialEq)]
pub struct Facts {
    pub kubernetes_version: String,
    /// Empty unless the spoke's own tokens are accepted.
    pub signing_keys: String,
}

pub fn spawn(client: kube::Client, mut applied: watch::Receiver<Arc<Applied>>) -> watch::Receiver<Facts> {
    let (sender, receiver) = watch::channel(Facts::default());
    tokio::spawn(async move {
        loop {
            let spoke_tokens = applied.borrow_and_update().settings.spoke_tokens;
            let pause = match read(&client, spoke_tokens).await {
                Ok(facts) => {
                    sender.send_if_modified(|old| std::mem::replace(old, facts) != *old);
                    REFRESH
                }
                Err(error) => {
                    tracing::warn!(%error, "could not read the cluster's version or signing keys");
                    RETRY
                }
            };
            let switched = applied.wait_for(|applied| applied.settings.spoke_tokens != spoke_tokens);
            if let Ok(Err(_)) = tokio::time::timeout(pause, switched).await {
                return;
            }
        }
    });
    receiver
}

async fn read(client: &kube::Client, spoke_tokens: bool) -> anyhow::Result<Facts> {
    let kubernetes_version = client.apiserver_version().await?.git_version;
    let signing_keys = match spoke_tokens {
        true => client.request_text(http::Request::get("/openid/v1/jwks").body(Vec::new())?).await?,
        false => String::new(),
    };
    Ok(Facts { kubernetes_version, signing_keys })
}
