//! Asks the API server who a caller is and what it may do, and remembers the answers briefly.

mod cache;
#[cfg(test)]
mod tests;
mod user;

use std::{sync::Arc, time::Duration};

use k8s_openapi::api::{
    authentication::v1::{TokenReview, TokenReviewSpec},
    authorization::v1::{
        NonResourceAttributes, ResourceAttributes, SubjectAccessReview, SubjectAccessReviewSpec,
    },
};
use kube::{Api, api::PostParams};
use prometheus_client::registry::Registry;
use sha2::{Digest, Sha256};

use cache::{Cache, Limits, Outcomes};
pub use user::{Identity, User};

/// Tokens can be large and come from anyone, so few may wait.
const TOKEN_LIMITS: Limits = Limits {
    grant_lifetime: Duration::from_secs(10),
    refusal_lifetime: Duration::from_secs(2),
    timeout: Duration::from_secs(5),
    entries: 1 << 15,
    running: 16,
    waiting: 1024,
};

/// One caller may start on every spoke at once.
const ACCESS_LIMITS: Limits = Limits { entries: 1 << 17, running: 32, waiting: 8192, ..TOKEN_LIMITS };

/// No decision was made, so the caller must be refused. The text is fit to show to anyone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unavailable {
    #[error("too many reviews are waiting for the API server")]
    Overloaded,
    #[error("the API server did not answer a review in time")]
    TimedOut,
    #[error("the API server could not be asked for a review")]
    Failed,
}

/// What a user wants to do. An empty field is left out of the review.
#[derive(Clone, Copy, Debug)]
pub enum Access<'a> {
    Resource {
        verb: &'a str,
        group: &'a str,
        resource: &'a str,
        subresource: &'a str,
        namespace: &'a str,
        name: &'a str,
    },
    Path {
        verb: &'a str,
        path: &'a str,
    },
}

#[derive(Clone)]
pub struct Reviewer {
    client: kube::Client,
    outcomes: Outcomes,
    tokens: Arc<Cache<Arc<User>>>,
    decisions: Arc<Cache<()>>,
}

impl Reviewer {
    pub fn new(client: kube::Client) -> Self {
        let outcomes = Outcomes::default();
        Self {
            client,
            tokens: Cache::new("TokenReview", TOKEN_LIMITS, outcomes.clone()),
            decisions: Cache::new("SubjectAccessReview", ACCESS_LIMITS, outcomes.clone()),
            outcomes,
        }
    }

    pub(crate) fn register(&self, registry: &mut Registry) {
        registry.register("reviews", "Reviews that the cache could not answer", self.outcomes.clone());
    }

    /// `None` if the API server does not accept the token.
    pub async fn authenticate(&self, token: &str) -> Result<Option<Arc<User>>, Unavailable> {
        if token.is_empty() {
            return Ok(None);
        }
        let ask = || review_token(Api::all(self.client.clone()), token.to_owned());
        self.tokens.get(Sha256::digest(token).into(), ask).await
    }

    pub async fn authorize(&self, user: &User, access: Access<'_>) -> Result<bool, Unavailable> {
        let ask = || review_access(Api::all(self.client.clone()), access.spec(user));
        Ok(self.decisions.get(access.key(user), ask).await?.is_some())
    }
}

async fn review_token(api: Api<TokenReview>, token: String) -> kube::Result<Option<Arc<User>>> {
    let spec = TokenReviewSpec { token: Some(token), audiences: None };
    let review = api.create(&PostParams::default(), &TokenReview { spec, ..Default::default() }).await?;
    let user =
        review.status.filter(|status| status.authenticated == Some(true)).and_then(|status| status.user);
    Ok(user.and_then(|user| {
        let name = user.username.filter(|name| !name.is_empty())?;
        let (groups, extra) = (user.groups.unwrap_or_default(), user.extra.unwrap_or_default());
        Some(Arc::new(User::new(name, user.uid.unwrap_or_default(), groups, extra)))
    }))
}

async fn review_access(
    api: Api<SubjectAccessReview>,
    spec: SubjectAccessReviewSpec,
) -> kube::Result<Option<()>> {
    let review =
        api.create(&PostParams::default(), &SubjectAccessReview { spec, ..Default::default() }).await?;
    Ok(review.status.is_some_and(|status| status.allowed).then_some(()))
}

impl Access<'_> {
    fn key(self, user: &User) -> cache::Key {
        let mut hash = Sha256::new_with_prefix(user.digest());
        match self {
            Self::Resource { verb, group, resource, subresource, namespace, name } => {
                user::hash_list(&mut hash, &[verb, group, resource, subresource, namespace, name]);
            }
            Self::Path { verb, path } => user::hash_list(&mut hash, &[verb, path]),
        }
        hash.finalize().into()
    }

    fn spec(self, user: &User) -> SubjectAccessReviewSpec {
        let field = |text: &str| (!text.is_empty()).then(|| text.to_owned());
        let mut spec = SubjectAccessReviewSpec {
            user: field(&user.name),
            uid: field(&user.uid),
            groups: Some(user.groups.clone()),
            extra: Some(user.extra.clone()),
            ..Default::default()
        };
        match self {
            Self::Resource { verb, group, resource, subresource, namespace, name } => {
                spec.resource_attributes = Some(ResourceAttributes {
                    verb: field(verb),
                    group: field(group),
                    resource: field(resource),
                    subresource: field(subresource),
                    namespace: field(namespace),
                    name: field(name),
                    ..Default::default()
                });
            }
            Self::Path { verb, path } => {
                spec.non_resource_attributes =
                    Some(NonResourceAttributes { verb: field(verb), path: field(path) });
            }
        }
        spec
    }
}
