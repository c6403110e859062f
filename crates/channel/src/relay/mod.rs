//! The relay, through which parties that accept no inbound connections reach each other.
//!
//! Each party opens one TCP connection to the relay and proves its key. The relay matches the
//! parties of a run and forwards packets between them. Each pair runs TLS 1.3 end to end inside
//! those packets, so the relay can delay or drop data and nothing else.
//!
//! ```
//! use veilset_channel::relay::{self, RelayOptions};
//! use veilset_channel::{ConnectionOptions, Credentials, Listener, Secret};
//!
//! let listener = Listener::bind("127.0.0.1:0")?;
//! let address = listener.local_addr();
//! std::thread::spawn(move || relay::serve(&listener, &RelayOptions::default()));
//!
//! let credentials = Credentials::from_secret(&Secret::generate()?);
//! let connect = move || relay::connect(address, &credentials, &ConnectionOptions::default());
//! let peer = std::thread::spawn({
//!     let connect = connect.clone();
//!     move || connect()?.recv_value::<u64>()
//! });
//! let mut channel = connect()?;
//! channel.send_value(&7u64)?;
//! assert_eq!(peer.join().unwrap()?, 7);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

pub(crate) mod client;
mod connection;
#[doc(hidden)]
pub mod fuzzing;
pub(crate) mod hello;
mod matcher;
pub(crate) mod multiplexer;
mod packet;
mod pair;
mod peer_stream;
pub(crate) mod server;

pub use packet::MAX_MEMBERS;
pub use pair::connect;
pub use server::{RelayEvent, RelayOptions, serve};
