//! TLS 1.3: credentials, peer verification, the handshake and the encrypted stream.

pub(crate) mod config;
pub(crate) mod credentials;
pub(crate) mod handshake;
pub(crate) mod keyring;
#[cfg(test)]
mod known_answers;
mod pem;
mod server_name;
pub(crate) mod stream;
pub(crate) mod verify;
