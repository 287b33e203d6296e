//! The wire contract between the hub and its agents. It changes only by addition.

mod codec;
#[cfg(test)]
mod fuzz;
pub mod handshake;
pub mod http2;
pub mod stream;
mod token;

pub use token::{InvalidToken, JoinToken};

/// Messages and gRPC services, generated from the `.proto` files.
pub mod v1 {
    tonic::include_proto!("spokewire.v1");
}

/// The protocol of konnectivity's clients.
pub mod konnectivity {
    tonic::include_proto!("_");
}

impl v1::SettingsVersion {
    /// Whether either part is behind `other`.
    pub fn lags(&self, other: &Self) -> bool {
        self.fleet_revision < other.fleet_revision || self.spoke_generation < other.spoke_generation
    }
}
