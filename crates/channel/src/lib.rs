//! Veilset's framed, metered channels between two parties or within a group.
//!
//! A protocol is straight-line blocking code over a [`Channel`]. Sending never waits for the peer
//! and nothing needs flushing; the receiver always states how long the next message may be.
//!
//! ```
//! use veilset_channel::Channel;
//!
//! let (mut alice, mut bob) = Channel::pair();
//! alice.send(&[1u32, 2, 3])?;
//! assert_eq!(bob.recv_vec::<u32>(3)?, [1, 2, 3]);
//! assert_eq!(alice.close()?.messages_sent, 1);
//! # Ok::<(), veilset_channel::Error>(())
//! ```
//!
//! Between machines, one side [listens](Listener) and the other [connects](connect), over TLS 1.3:
//!
//! ```
//! use veilset_channel::{Credentials, Listener, ConnectionOptions, Secret, connect};
//!
//! let credentials = Credentials::from_secret(&Secret::generate()?);
//! let listener = Listener::bind("127.0.0.1:0")?;
//! let address = listener.local_addr();
//! let peer = std::thread::spawn({
//!     let credentials = credentials.clone();
//!     move || listener.accept(&credentials, &ConnectionOptions::default())?.recv_value::<u64>()
//! });
//! let mut channel = connect(address, &credentials, &ConnectionOptions::default())?;
//! channel.send_value(&7u64)?;
//! channel.close()?;
//! assert_eq!(peer.join().unwrap()?, 7);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
#![forbid(unsafe_code)]

#[cfg(not(target_endian = "little"))]
compile_error!("messages are the memory of little-endian values");

mod bandwidth;
mod cancel;
mod channel;
mod error;
mod frame;
pub mod group;
mod identity;
mod key_material;
mod meter;
mod net;
mod progress;
mod queue;
pub mod relay;
mod secret;
mod system;
mod text_file;
mod tls;
mod transport;

pub use bandwidth::Bandwidth;
pub use cancel::CancellationToken;
pub use channel::Channel;
pub use error::{
    AuthenticationError, ConfigError, Error, ErrorCategory, MemberFault, OptionFormatter, OsError,
    PemProblem, ProxyFailure, RelayFailure, Result,
};
pub use identity::{IDENTITY_VARIABLE, Identity, IdentityError, KeyError, PublicKey};
pub use meter::{Meter, Phase};
pub use net::address::validate_address;
pub use net::connect::connect;
pub use net::listen::Listener;
pub use net::options::{ConnectionEvent, ConnectionOptions};
pub use net::proxy::Proxy;
pub use progress::ProgressEvent;
pub use secret::{Secret, SecretError};
pub use system::seed_random_generator;
pub use tls::credentials::Credentials;
pub use tls::keyring::Keyring;
pub use transport::emulator::{LinkEmulator, LinkProfile};
pub use transport::memory::{Direction, InterceptAction};
