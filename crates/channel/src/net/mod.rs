//! Establishes a TCP connection to the peer and authenticates it.

pub(crate) mod address;
pub(crate) mod connect;
pub(crate) mod dial;
pub(crate) mod listen;
pub(crate) mod options;
pub(crate) mod proxy;
