//! The agent that runs on each spoke.
