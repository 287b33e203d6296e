//! The `spokewire` command line, and the local rig that its demo shares with the tests.

pub mod chart;
pub mod command;
pub mod enrollment;
pub mod gateway;
pub mod hub;
pub mod output;
pub mod rig;
pub mod serve;
pub mod tls;
pub mod tools;
pub mod wait;
