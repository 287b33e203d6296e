//! The hub's controller.
