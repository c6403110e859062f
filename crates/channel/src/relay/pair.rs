//! Connects the two parties of a secret or certificate run through a relay.

use std::fmt::Display;

use super::client::JoinRequest;
use super::hello::Claim;
use super::multiplexer::open_channels;
use crate::channel::Channel;
use crate::error::Result;
use crate::identity::PublicKey;
use crate::meter::MeterRecorder;
use crate::net::dial::is_retryable;
use crate::net::options::{ConnectionOptions, WaitTimer};
use crate::tls::credentials::{AuthenticationMethod, Credentials, derive_relay_key};

/// Connects to the peer through the relay at `address`. Both parties call this function.
///
/// It waits until `options.wait_timeout` expires. The relay pairs only parties whose credentials
/// match, and cannot tell a peer with a wrong secret or certificate from a party of another run.
/// If it has either, the wait's events and its timeout have the cause
/// [`UnmatchedPeer`](crate::RelayFailure::UnmatchedPeer).
pub fn connect(
    address: impl Display,
    credentials: &Credentials,
    options: &ConnectionOptions,
) -> Result<Channel> {
    let (claim, key) = match &credentials.method {
        AuthenticationMethod::Secret(secret) => {
            let key = derive_relay_key(secret);
            let public_key = *key.cert[0].last_chunk().expect("the raw key ends in its 32 bytes");
            (Claim::Secret { key: PublicKey(public_key) }, key)
        }
        AuthenticationMethod::Certificates { key, verifier } => {
            let claim = Claim::Certificate {
                chain: key.cert.clone(),
                trusted: verifier.trusted_certificates.clone(),
                peer_name: verifier.peer_name.clone(),
            };
            (claim, key.clone())
        }
        AuthenticationMethod::Identity => unreachable!("only groups create such credentials"),
    };
    let address = &address.to_string();
    let proxy = options.select_proxy(address)?;
    let request = JoinRequest { address, proxy, claim, key, member_names: &[], options };
    let mut timer = WaitTimer::start(options, address);
    loop {
        let (connection, roster) = request.wait_for_run(&mut timer)?;
        let token = &options.cancellation_token;
        let mut channel =
            open_channels(connection, &roster, &[], |_| credentials.clone(), token)?.remove(0);
        // The peer's first message shows that both sides have accepted the handshake.
        match channel.send::<u8>(&[]).and_then(|()| channel.recv_into::<u8>(&mut [])) {
            Ok(()) => {
                channel.recorder = MeterRecorder::new();
                return Ok(channel);
            }
            // The relay may have matched a connection whose owner is already gone.
            Err(error) if is_retryable(&error) => timer.last_failure = Some(error),
            Err(error) => return Err(error),
        }
    }
}
