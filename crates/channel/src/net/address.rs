//! Validates and resolves `host:port` addresses.

use std::net::{SocketAddr, ToSocketAddrs};

use crate::error::{ConfigError, Error, Result};

/// Checks that `address` is a host and a port, in characters that are safe in an HTTP request.
pub fn validate_address(address: &str) -> Result<(), ConfigError> {
    let is_host_name = |host: &str| {
        !host.is_empty() && host.bytes().all(|c| c.is_ascii_alphanumeric() || b"-._".contains(&c))
    };
    let is_name_and_port =
        |(host, port): (&str, &str)| is_host_name(host) && port.parse::<u16>().is_ok();
    if address.parse::<SocketAddr>().is_ok()
        || address.split_once(':').is_some_and(is_name_and_port)
    {
        return Ok(());
    }
    // A proxy URL that was passed as an address may contain a password.
    let text = address.rsplit_once('@').map_or(address.into(), |(_, host)| format!("...@{host}"));
    Err(ConfigError::InvalidAddress { text })
}

pub(crate) fn resolve_address(address: &str) -> Result<Vec<SocketAddr>> {
    validate_address(address)?;
    address.to_socket_addrs().map(Iterator::collect).map_err(|error| {
        Error::from_socket(error, |cause| Error::Resolve { address: address.into(), cause })
    })
}
