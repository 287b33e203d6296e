//! Refusals as Kubernetes `Status` objects, which kubectl prints well.

use std::fmt::Display;

use http::{HeaderValue, Response, StatusCode, header};

use crate::body::{self, Body};

pub fn response(code: StatusCode, message: impl Display) -> Response<Body> {
    let reason = match code {
        StatusCode::BAD_REQUEST | StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE => "BadRequest",
        StatusCode::UNAUTHORIZED => "Unauthorized",
        StatusCode::FORBIDDEN => "Forbidden",
        StatusCode::NOT_FOUND => "NotFound",
        StatusCode::METHOD_NOT_ALLOWED => "MethodNotAllowed",
        StatusCode::TOO_MANY_REQUESTS => "TooManyRequests",
        StatusCode::SERVICE_UNAVAILABLE => "ServiceUnavailable",
        _ => "InternalError",
    };
    let message = message.to_string();
    // kubectl's discovery prints a body only if it is text, but it prints every warning.
    let printable: String = message.chars().map(|c| if matches!(c, ' '..='~') { c } else { '?' }).collect();
    let warning = format!("299 - \"{}\"", printable.replace('\\', "\\\\").replace('"', "\\\""));
    let status = serde_json::json!({
        "kind": "Status",
        "apiVersion": "v1",
        "metadata": {},
        "status": "Failure",
        "message": message,
        "reason": reason,
        "code": code.as_u16(),
    });
    let mut response = json(status.to_string());
    *response.status_mut() = code;
    response.headers_mut().extend(HeaderValue::try_from(warning).ok().map(|value| (header::WARNING, value)));
    response
}

pub fn json(text: impl Into<bytes::Bytes>) -> Response<Body> {
    let mut response = Response::new(body::full(text));
    response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
    response
}

/// An error with its causes, on one line.
pub fn chain(error: &(dyn std::error::Error + 'static)) -> String {
    let mut text = error.to_string();
    for cause in std::iter::successors(error.source(), |cause| cause.source()).map(ToString::to_string) {
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    text
}

/// The values of the metric label `class`.
pub const CLASSES: [&str; 5] = ["1xx", "2xx", "3xx", "4xx", "5xx"];

/// An index into [`CLASSES`].
pub fn class(code: StatusCode) -> usize {
    usize::from(code.as_u16() / 100).min(CLASSES.len()) - 1
}
