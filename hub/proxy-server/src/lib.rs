//! The hub's data path.
