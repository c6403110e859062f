//! This side's key and the keys that it accepts, as TLS configurations.

use std::fmt;
use std::net::Ipv4Addr;
use std::path::Path;
use std::sync::Arc;

use rustls::client::AlwaysResolvesClientRawPublicKeys;
use rustls::pki_types::{CertificateDer, ServerName};
use rustls::server::AlwaysResolvesServerRawPublicKeys;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{ClientConfig, ClientConnection, Connection, ServerConfig};

use super::config::{
    convert_start_error, create_client_config, create_raw_key, create_server_config,
};
use super::pem::{load_certified_key, load_verifier};
use super::server_name::ServerNameKey;
use super::verify::{CertificateVerifier, PinnedKeyVerifier};
use crate::error::{ConfigError, Result};
use crate::identity::PublicKey;
use crate::secret::Secret;

/// The bytes before an Ed25519 public key in a `SubjectPublicKeyInfo` (RFC 8410, section 4).
const ED25519_SPKI_PREFIX: &[u8] = b"\x30\x2a\x30\x05\x06\x03\x2b\x65\x70\x03\x21\x00";

/// How one side authenticates itself and its peer. The same credentials serve either TLS role.
#[derive(Clone)]
pub struct Credentials {
    client_config: Arc<ClientConfig>,
    pub(crate) server_config: Arc<ServerConfig>,
    pub(crate) method: AuthenticationMethod,
}

#[derive(Clone)]
pub(crate) enum AuthenticationMethod {
    Secret(Secret),
    Certificates { key: Arc<CertifiedKey>, verifier: Arc<CertificateVerifier> },
    Identity,
}

/// A raw key that this side presents, and the public key that it expects in return.
type RawKeyPair = (Arc<CertifiedKey>, CertificateDer<'static>);

impl Credentials {
    /// Both sides prove that they hold `secret`.
    pub fn from_secret(secret: &Secret) -> Self {
        // Each role has its own key, so that one side's proof cannot be reflected as the other's.
        let (client_key, server_key) = (derive_client_key(secret), derive_server_key(secret));
        let as_client = (client_key.clone(), server_key.cert[0].clone());
        let as_server = (server_key, client_key.cert[0].clone());
        Self::from_raw_keys(as_client, as_server, AuthenticationMethod::Secret(secret.clone()))
    }

    /// Both sides present certificates, loaded from PEM files.
    ///
    /// `certificate_path` holds this side's chain and `key_path` its unencrypted key. The peer's
    /// certificate must be valid for `peer_name`, and be in `ca_path` or chain to one that is.
    pub fn from_certificate_files(
        certificate_path: impl AsRef<Path>,
        key_path: impl AsRef<Path>,
        ca_path: impl AsRef<Path>,
        peer_name: &str,
    ) -> Result<Self, ConfigError> {
        let peer_name = ServerName::try_from(peer_name.to_owned())
            .map_err(|_| ConfigError::InvalidPeerName { text: peer_name.into() })?;
        let key = Arc::new(load_certified_key(certificate_path.as_ref(), key_path.as_ref())?);
        let verifier = Arc::new(load_verifier(ca_path.as_ref(), peer_name)?);
        let resolver = Arc::new(SingleCertAndKey::from(key.clone()));
        Ok(Self {
            client_config: create_client_config(resolver.clone(), verifier.clone()),
            server_config: create_server_config(resolver, verifier.clone()),
            method: AuthenticationMethod::Certificates { key, verifier },
        })
    }

    /// This side proves the identity of `own_key`, and its peer that of `peer_key`.
    pub(crate) fn from_identity_key(own_key: &Arc<CertifiedKey>, peer_key: &PublicKey) -> Self {
        let keys = (own_key.clone(), [ED25519_SPKI_PREFIX, &peer_key.0].concat().into());
        Self::from_raw_keys(keys.clone(), keys, AuthenticationMethod::Identity)
    }

    fn from_raw_keys(
        as_client: RawKeyPair,
        as_server: RawKeyPair,
        method: AuthenticationMethod,
    ) -> Self {
        let client_config = create_client_config(
            Arc::new(AlwaysResolvesClientRawPublicKeys::new(as_client.0)),
            Arc::new(PinnedKeyVerifier(vec![as_client.1])),
        );
        let server_config = create_server_config(
            Arc::new(AlwaysResolvesServerRawPublicKeys::new(as_server.0)),
            Arc::new(PinnedKeyVerifier(vec![as_server.1])),
        );
        Self { client_config, server_config, method }
    }

    pub(crate) fn uses_certificates(&self) -> bool {
        matches!(self.method, AuthenticationMethod::Certificates { .. })
    }

    pub(crate) fn start_client(&self) -> Result<Connection> {
        let name = match &self.method {
            AuthenticationMethod::Secret(secret) => ServerNameKey::new(secret).generate_name()?,
            AuthenticationMethod::Certificates { verifier, .. } => verifier.peer_name.clone(),
            // An IP address sends no server name, and the pinned key needs none.
            AuthenticationMethod::Identity => Ipv4Addr::UNSPECIFIED.into(),
        };
        let connection = ClientConnection::new(self.client_config.clone(), name);
        connection.map(Into::into).map_err(convert_start_error)
    }
}

impl fmt::Debug for Credentials {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = formatter.debug_struct("Credentials");
        fields.field("uses_certificates", &self.uses_certificates()).finish_non_exhaustive()
    }
}

pub(super) fn derive_client_key(secret: &Secret) -> Arc<CertifiedKey> {
    create_raw_key(&secret.derive_key("veilset v1 tls client key"))
}

pub(super) fn derive_server_key(secret: &Secret) -> Arc<CertifiedKey> {
    create_raw_key(&secret.derive_key("veilset v1 tls server key"))
}

/// The key by which a relay pairs the holders of `secret`. It is unrelated to the TLS keys.
pub(crate) fn derive_relay_key(secret: &Secret) -> Arc<CertifiedKey> {
    create_raw_key(&secret.derive_key("veilset v1 relay key"))
}

#[cfg(test)]
mod tests {
    use rustls::crypto::CryptoProvider;
    use rustls::crypto::aws_lc_rs::{default_provider, kx_group};
    use rustls::version::TLS13;

    use super::*;
    use crate::tls::config::start_server;

    /// Runs a handshake in memory, and returns the server's result.
    fn run_handshake(client: &Credentials, server: &Credentials) -> Result<(), rustls::Error> {
        let transfer = |sender: &mut Connection, receiver: &mut Connection| {
            let mut records = Vec::new();
            while sender.write_tls(&mut records).unwrap() > 0 {}
            receiver.read_tls(&mut &records[..]).unwrap();
            receiver.process_new_packets().map(drop)
        };
        let mut client = client.start_client().unwrap();
        let mut server = start_server(&server.server_config).unwrap();
        transfer(&mut client, &mut server)?;
        transfer(&mut server, &mut client).unwrap();
        transfer(&mut client, &mut server)?;
        assert!(!server.is_handshaking());
        Ok(())
    }

    #[test]
    fn server_requires_the_client_key_and_a_signature_by_it() {
        let secret = Secret::generate().unwrap();
        let genuine = Credentials::from_secret(&secret);
        let is_accepted = |presented: &CertifiedKey, signer: &CertifiedKey| {
            let key = Arc::new(CertifiedKey::new(presented.cert.clone(), signer.key.clone()));
            let mut config = ClientConfig::clone(&genuine.client_config);
            config.client_auth_cert_resolver =
                Arc::new(AlwaysResolvesClientRawPublicKeys::new(key));
            let client = Credentials { client_config: config.into(), ..genuine.clone() };
            run_handshake(&client, &genuine).is_ok()
        };
        let (client_key, server_key) = (derive_client_key(&secret), derive_server_key(&secret));
        let other_key = derive_client_key(&Secret::generate().unwrap());
        assert!(is_accepted(&client_key, &client_key));
        assert!(!is_accepted(&other_key, &other_key));
        assert!(!is_accepted(&client_key, &other_key));
        assert!(!is_accepted(&server_key, &server_key));
    }

    #[test]
    fn server_requires_a_post_quantum_key_exchange() {
        let secret = Secret::generate().unwrap();
        let genuine = Credentials::from_secret(&secret);
        let connect_with = |group| {
            let provider = CryptoProvider { kx_groups: vec![group], ..default_provider() };
            let verifier = PinnedKeyVerifier(derive_server_key(&secret).cert.clone());
            let config = ClientConfig::builder_with_provider(provider.into())
                .with_protocol_versions(&[&TLS13])
                .unwrap()
                .dangerous()
                .with_custom_certificate_verifier(Arc::new(verifier))
                .with_client_cert_resolver(genuine.client_config.client_auth_cert_resolver.clone());
            run_handshake(
                &Credentials { client_config: config.into(), ..genuine.clone() },
                &genuine,
            )
        };
        assert_eq!(connect_with(kx_group::X25519MLKEM768), Ok(()));
        let no_common_group = rustls::PeerIncompatible::NoKxGroupsInCommon;
        assert_eq!(connect_with(kx_group::X25519), Err(no_common_group.into()));
    }
}
