//! A step that failed, and will be tried again.

use std::fmt;

/// The `reason` of `reconcile_errors_total`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stage {
    Election,
    Discovery,
    Read,
    Certificates,
    Apply,
    Prune,
    Status,
    Event,
    JoinToken,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    pub stage: Stage,
    message: String,
}

impl Stage {
    pub const NAMES: [(Self, &str); 9] = [
        (Self::Election, "election"),
        (Self::Discovery, "discovery"),
        (Self::Read, "read"),
        (Self::Certificates, "certificates"),
        (Self::Apply, "apply"),
        (Self::Prune, "prune"),
        (Self::Status, "status"),
        (Self::Event, "event"),
        (Self::JoinToken, "join_token"),
    ];

    pub fn name(self) -> &'static str {
        Self::NAMES.iter().find(|(stage, _)| *stage == self).map_or("other", |(_, name)| name)
    }

    pub fn failure(self, message: impl fmt::Display) -> Failure {
        Failure { stage: self, message: message.to_string() }
    }

    /// For `map_err`. `action` follows the word "cannot".
    pub fn cannot(self, action: impl fmt::Display) -> impl FnOnce(kube::Error) -> Failure {
        move |error| match error {
            kube::Error::Api(status) => self.failure(format_args!("cannot {action}: {}", status.message)),
            error => self.failure(format_args!("cannot {action}: {error}")),
        }
    }
}

/// `None` if the object changed or went meanwhile, which its watch is about to report.
pub fn unless_outdated<T>(result: kube::Result<T>) -> kube::Result<Option<T>> {
    match result {
        Err(kube::Error::Api(status)) if matches!(status.code, 404 | 409) => Ok(None),
        result => result.map(Some),
    }
}
