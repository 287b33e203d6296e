//! Why the hub answers a request itself.

use http::{HeaderValue, Response, StatusCode, header};
use spokewire_proto::stream::InvalidService;
use spokewire_runtime::{body::Body, review::Unavailable, status};

#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("{0}")]
    BadRequest(&'static str),
    #[error(transparent)]
    BadService(#[from] InvalidService),
    #[error("the request's headers are over the limit of {0} bytes")]
    HeadersTooLarge(u32),
    #[error("the names of the caller's groups are too long, all together, to be passed on")]
    IdentityTooLarge,
    #[error("the hub needs a bearer token or a client certificate")]
    NoCredential,
    #[error("the hub does not accept the token")]
    BadToken,
    #[error("the hub does not accept the token, and passes none to a spoke that has the hub's signing keys")]
    SharedKeys,
    #[error("the hub does not accept the ID token: {0}")]
    BadIdToken(String),
    #[error("the hub does not accept the client certificate: {0}")]
    BadCertificate(String),
    #[error("a client certificate is not accepted from a page of another origin")]
    ForeignOrigin,
    #[error("user {user:?} cannot {verb} resource {resource:?} in API group \"spokewire.io\" on the hub")]
    Forbidden { user: String, verb: &'static str, resource: String },
    #[error("the caller could not be checked")]
    Undecided(#[from] Unavailable),
    #[error("the caller could not be checked: {0}")]
    KeysUnavailable(String),
    #[error("it is not registered with the hub")]
    NoSuchSpoke,
    #[error("it is suspended")]
    Suspended,
    #[error("it is not connected: its agent has not joined yet")]
    NotJoined,
    #[error("it is not connected: the hub has no tunnel from its agent")]
    NotConnected,
    #[error("it is not connected: its tunnel does not meet the TLS profile")]
    NotConforming,
    #[error("it has reached its limit of {0} open streams; see the Spoke's spec.limits")]
    TooManyStreams(u32),
    #[error("too many connections to the hub are waiting to authenticate")]
    Crowded,
    #[error("the tunnel broke before the answer came, so the request may or may not have taken effect")]
    Broken(#[source] h2::Error),
    #[error("it answered with a redirect that leads away from it")]
    ForeignRedirect,
}

impl Refusal {
    fn classify(&self) -> (StatusCode, &'static str) {
        use Refusal::*;
        match self {
            BadRequest(_) | BadService(_) => (StatusCode::BAD_REQUEST, "bad_request"),
            HeadersTooLarge(_) | IdentityTooLarge => (StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE, "limit"),
            NoCredential | BadToken | SharedKeys | BadIdToken(_) | BadCertificate(_) => {
                (StatusCode::UNAUTHORIZED, "unauthenticated")
            }
            ForeignOrigin | Forbidden { .. } => (StatusCode::FORBIDDEN, "forbidden"),
            Undecided(_) | KeysUnavailable(_) => (StatusCode::SERVICE_UNAVAILABLE, "undecided"),
            NoSuchSpoke => (StatusCode::NOT_FOUND, "no_such_spoke"),
            Suspended | NotJoined | NotConnected | NotConforming => {
                (StatusCode::SERVICE_UNAVAILABLE, "not_connected")
            }
            TooManyStreams(_) => (StatusCode::TOO_MANY_REQUESTS, "limit"),
            Crowded => (StatusCode::SERVICE_UNAVAILABLE, "limit"),
            Broken(_) | ForeignRedirect => (StatusCode::BAD_GATEWAY, "bad_answer"),
        }
    }

    pub fn code(&self) -> StatusCode {
        self.classify().0
    }

    /// Its label in metrics.
    pub fn category(&self) -> &'static str {
        self.classify().1
    }

    /// `spoke` is empty if the request named none.
    pub fn message(&self, spoke: &str) -> String {
        let cause = status::chain(self);
        if spoke.is_empty() { cause } else { format!("spoke {spoke:?}: {cause}") }
    }

    pub fn response(&self, spoke: &str) -> Response<Body> {
        let mut response = status::response(self.code(), self.message(spoke));
        if self.code() == StatusCode::UNAUTHORIZED {
            response.headers_mut().insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        response
    }
}
