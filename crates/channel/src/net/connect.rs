//! Connects to a listening peer.

use std::fmt::Display;

use super::dial::dial_with_retry;
use super::options::{ConnectionOptions, WaitTimer};
use crate::channel::Channel;
use crate::error::{Error, Result};
use crate::tls::credentials::Credentials;
use crate::tls::handshake::Handshake;
use crate::transport::stream::ReadAhead;

/// Connects to the peer at an address like `host:7000` or `[::1]:7000`.
///
/// It retries until `options.wait_timeout` expires, so the peer may start later. Wrong credentials
/// and a proxy's rejection end the wait immediately.
pub fn connect(
    address: impl Display,
    credentials: &Credentials,
    options: &ConnectionOptions,
) -> Result<Channel> {
    let (address, credentials) = (address.to_string(), credentials.clone());
    let proxy = options.select_proxy(&address)?;
    let mut timer = WaitTimer::start(options, &address);
    let (handshake, socket) =
        dial_with_retry(&address, proxy, options, &mut timer, move |socket| {
            let mut handshake = Handshake::new(credentials.start_client()?);
            // A listener that has proved the secret will accept our proof too, which saves a round
            // trip. It may still reject a certificate.
            let is_complete =
                handshake.advance_handshake(&*socket, credentials.uses_certificates())?;
            if is_complete { Ok((handshake, socket)) } else { Err(Error::HandshakeTimeout) }
        })?;
    let token = options.cancellation_token.clone();
    handshake.into_channel(socket, options.effective_idle_timeout(), token, ReadAhead::Full)
}
