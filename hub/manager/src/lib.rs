//! The hub's controller.

mod crds;

pub use crds::apply_crds;

/// The name under which the manager writes.
const FIELD_MANAGER: &str = "spokewire-manager";
