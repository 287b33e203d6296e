//! What the hub and the agent both run on.
pub mod tls;
pub mod body;
pub mod changes;
pub mod drain;
pub mod forward;
pub mod grpc;
pub mod link;
pub mod listener;
pub mod net;
pub mod status;
