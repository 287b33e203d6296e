//! Users with any name and groups. The API servers learn of them through their token webhook.

use std::{collections::HashMap, sync::Arc};

use axum::{
    Json, Router,
    extract::{Path, State},
    routing::post,
};
use parking_lot::Mutex;
use serde_json::{Value, json};
use spokewire_cli::{rig, serve::Server};

use crate::{Cluster, Must, scratch_file, unique, world::World};

/// Someone whom one cluster knows by a bearer token.
#[derive(Clone, Debug)]
pub struct User {
    pub name: String,
    pub token: String,
}

/// Each user's `UserInfo`, by cluster and token.
type Known = Arc<Mutex<HashMap<(String, String), Value>>>;

pub struct Authenticator {
    known: Known,
    server: Server,
}

impl Authenticator {
    pub async fn start() -> Self {
        let known = Known::default();
        let router = Router::new().route("/{cluster}", post(review)).with_state(known.clone());
        Self { known, server: Server::start(0, router).await.must() }
    }

    pub fn api_server_args(&self, cluster: &str) -> Vec<String> {
        let url = format!("http://127.0.0.1:{}/{cluster}", self.server.port);
        let config = rig::kubeconfig("webhook", &url, "", "default", &json!({})).must();
        vec![
            format!("--authentication-token-webhook-config-file={}", scratch_file("webhook", &config)),
            "--authentication-token-webhook-version=v1".to_owned(),
            "--authentication-token-webhook-cache-ttl=0s".to_owned(),
        ]
    }
}

async fn review(State(known): State<Known>, Path(cluster): Path<String>, review: Json<Value>) -> Json<Value> {
    let token = review["spec"]["token"].as_str().unwrap_or_default().to_owned();
    let user = known.lock().get(&(cluster, token)).cloned();
    Json(json!({
        "apiVersion": "authentication.k8s.io/v1",
        "kind": "TokenReview",
        "status": {"authenticated": user.is_some(), "user": user},
    }))
}

impl Cluster {
    /// A new user with no rights, whose name begins with `stem`.
    pub fn user(&self, stem: &str) -> User {
        self.user_with(json!({"username": unique(stem)}))
    }

    /// From a `UserInfo`: username, uid, groups and extra.
    pub fn user_with(&self, info: Value) -> User {
        self.user_with_token(&format!("test-token-{:032x}", rand::random::<u128>()), info)
    }

    pub fn user_with_token(&self, token: &str, info: Value) -> User {
        let (name, token) = (info["username"].as_str().expect("a username").to_owned(), token.to_owned());
        World::get().authenticator.known.lock().insert((self.name.clone(), token.clone()), info);
        User { name, token }
    }

    /// The API server itself remembers a good token for ten more seconds.
    pub fn revoke(&self, user: &User) {
        World::get().authenticator.known.lock().remove(&(self.name.clone(), user.token.clone()));
    }
}
