//! Many peers' secrets behind one port.

use std::sync::Arc;

use rustls::ServerConfig;
use rustls::pki_types::CertificateDer;
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;

use super::config::create_server_config;
use super::credentials::{derive_client_key, derive_server_key};
use super::server_name::{ServerNameKey, parse_name};
use super::verify::PinnedKeyVerifier;
use crate::secret::{Secret, SecretError};

/// The secrets of all peers that may connect, for
/// [`Listener::accept_each`](crate::Listener::accept_each). A peer uses
/// [`Credentials::from_secret`](crate::Credentials::from_secret), as with any listener.
#[derive(Debug)]
pub struct Keyring {
    pub(crate) server_config: Arc<ServerConfig>,
    client_keys: Vec<CertificateDer<'static>>,
}

impl Keyring {
    /// Creates a keyring in which each peer is identified by the index of its secret in `secrets`.
    pub fn new<'a>(secrets: impl Iterator<Item = &'a Secret> + Clone) -> Result<Self, SecretError> {
        let client_keys =
            Vec::from_iter(secrets.clone().map(|secret| derive_client_key(secret).cert[0].clone()));
        let entries = secrets.map(|secret| (ServerNameKey::new(secret), derive_server_key(secret)));
        let resolver = ServerKeyResolver {
            entries: entries.collect(),
            fallback_key: derive_server_key(&Secret::generate()?),
        };
        let verifier = Arc::new(PinnedKeyVerifier(client_keys.clone()));
        Ok(Self { server_config: create_server_config(Arc::new(resolver), verifier), client_keys })
    }

    /// The index of the peer that signed with `key`. The server name is only a hint.
    pub(crate) fn find_peer_index(&self, key: &CertificateDer<'_>) -> Option<usize> {
        self.client_keys.iter().position(|client_key| client_key == key)
    }
}

/// Presents to each client the server key of that client's secret.
#[derive(Debug)]
struct ServerKeyResolver {
    entries: Vec<(ServerNameKey, Arc<CertifiedKey>)>,
    /// The key of a discarded secret, so that an unknown client fails as at any other listener.
    fallback_key: Arc<CertifiedKey>,
}

impl ResolvesServerCert for ServerKeyResolver {
    fn resolve(&self, hello: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        let index = hello.server_name().and_then(parse_name).and_then(|[nonce, tag]| {
            // Every tag is computed, so that the response time does not reveal the peer's index.
            let tags = Vec::from_iter(self.entries.iter().map(|(key, _)| key.compute_tag(&nonce)));
            tags.iter().position(|expected| *expected == tag)
        });
        Some(index.map_or(&self.fallback_key, |index| &self.entries[index].1).clone())
    }

    fn only_raw_public_keys(&self) -> bool {
        true
    }
}
