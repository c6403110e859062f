//! The steps of a sharded run, which `veilset.ray` distributes over a cluster.
//!
//! Only a connection and the scheduler keep state, so any worker can run any other step.

pub mod connection;
pub mod parts;
pub mod scheduler;
pub mod spec;
