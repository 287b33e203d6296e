use http::{Response, StatusCode, uri::Authority};
use spokewire_proto::stream::ServiceTarget;
use spokewire_runtime::{
    body::{Body, BoxError},
    review::Unavailable,
    status,
};

use crate::upstream::{ServiceError, UpstreamError};

/// Why the agent answers a stream itself.
#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("the agent does not understand this request; it may be older than the hub")]
    Malformed,
    #[error("the request names no caller")]
    Anonymous,
    #[error("the spoke does not accept this token")]
    BadSpokeToken,
    #[error("the name {0:?} cannot be passed to the API server")]
    UnusableName(String),
    #[error("groups, a UID or extras can be impersonated only together with a user")]
    ImpersonationWithoutUser,
    #[error("{0}")]
    ImpersonationForbidden(String),
    #[error("the agent has reached its limit of open streams; see the Spoke's spec.limits")]
    Crowded,
    #[error(transparent)]
    Undecided(#[from] Unavailable),
    #[error("the agent could not read its own credential")]
    Credential(#[source] BoxError),
    #[error("Service {}/{}", .0.namespace, .0.name)]
    Service(ServiceTarget, #[source] ServiceError),
    #[error("{0}")]
    Upstream(Authority, #[source] UpstreamError),
    #[error("the server switched to a protocol that was not asked for")]
    UnaskedUpgrade,
}

impl Refusal {
    fn classify(&self) -> (StatusCode, &'static str) {
        use ServiceError::*;
        match self {
            Self::Malformed
            | Self::UnusableName(_)
            | Self::ImpersonationWithoutUser
            | Self::Service(_, AmbiguousPort) => (StatusCode::BAD_REQUEST, "bad_request"),
            Self::Anonymous | Self::BadSpokeToken => (StatusCode::UNAUTHORIZED, "unauthenticated"),
            Self::ImpersonationForbidden(_) | Self::Service(_, NotExposed | NotAllowed | ExternalName) => {
                (StatusCode::FORBIDDEN, "forbidden")
            }
            Self::Service(_, Missing | NoSuchPort(_)) => (StatusCode::NOT_FOUND, "not_found"),
            Self::Crowded => (StatusCode::TOO_MANY_REQUESTS, "limit"),
            Self::Undecided(_) | Self::Credential(_) | Self::Service(_, Lookup(_)) => {
                (StatusCode::SERVICE_UNAVAILABLE, "undecided")
            }
            Self::Upstream(_, UpstreamError::Dial(_)) => (StatusCode::BAD_GATEWAY, "dial"),
            Self::Upstream(_, UpstreamError::Tls(_)) => (StatusCode::BAD_GATEWAY, "tls"),
            Self::Upstream(_, UpstreamError::Http(_)) | Self::UnaskedUpgrade => {
                (StatusCode::BAD_GATEWAY, "http")
            }
        }
    }

    /// Its label in metrics.
    pub fn category(&self) -> &'static str {
        self.classify().1
    }

    pub fn into_response(self, spoke: &str) -> Response<Body> {
        status::response(self.classify().0, format_args!("spoke {spoke:?}: {}", status::chain(&self)))
    }
}
