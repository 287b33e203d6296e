//! The end-to-end tests. They are one program, so that they can share API servers.

mod charts;
mod rig;
