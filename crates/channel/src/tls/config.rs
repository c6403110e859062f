//! The TLS parameters that every connection uses.

use std::io;
use std::sync::{Arc, LazyLock};

use rustls::client::danger::ServerCertVerifier;
use rustls::client::{ResolvesClientCert, Resumption};
use rustls::crypto::CryptoProvider;
use rustls::crypto::aws_lc_rs::{cipher_suite, default_provider, kx_group, sign::any_eddsa_type};
use rustls::server::danger::ClientCertVerifier;
use rustls::server::{NoServerSessionStorage, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use rustls::version::TLS13;
use rustls::{ClientConfig, Connection, ServerConfig, ServerConnection};
use zeroize::Zeroizing;

use crate::error::{Error, Result};
use crate::key_material::KEY_BYTES;

/// The ALPN name of the frame format. It is independent of the wire version, so that peers of
/// different wire versions can connect and report the mismatch.
pub(crate) const APPLICATION_PROTOCOL: &[u8] = b"veilset/1";
/// The bytes before an Ed25519 seed in PKCS #8 (RFC 8410, section 7).
const ED25519_PKCS8_PREFIX: &[u8] =
    b"\x30\x2e\x02\x01\x00\x30\x05\x06\x03\x2b\x65\x70\x04\x22\x04\x20";

pub(crate) static PROVIDER: LazyLock<Arc<CryptoProvider>> = LazyLock::new(|| {
    // AES-128 matches the protocols' security level, and is the fastest.
    let cipher_suites = vec![cipher_suite::TLS13_AES_128_GCM_SHA256];
    // This protects a recording of any run, post-quantum or not, from a future quantum computer.
    let kx_groups = vec![kx_group::X25519MLKEM768];
    Arc::new(CryptoProvider { cipher_suites, kx_groups, ..default_provider() })
});

pub(crate) fn create_client_config(
    resolver: Arc<dyn ResolvesClientCert>,
    verifier: Arc<dyn ServerCertVerifier>,
) -> Arc<ClientConfig> {
    let mut config = ClientConfig::builder_with_provider(PROVIDER.clone())
        .with_protocol_versions(&[&TLS13])
        .expect("the provider has TLS 1.3 suites")
        .dangerous()
        .with_custom_certificate_verifier(verifier)
        .with_client_cert_resolver(resolver);
    config.resumption = Resumption::disabled();
    config.alpn_protocols = vec![APPLICATION_PROTOCOL.into()];
    Arc::new(config)
}

pub(crate) fn create_server_config(
    resolver: Arc<dyn ResolvesServerCert>,
    verifier: Arc<dyn ClientCertVerifier>,
) -> Arc<ServerConfig> {
    let mut config = ServerConfig::builder_with_provider(PROVIDER.clone())
        .with_protocol_versions(&[&TLS13])
        .expect("the provider has TLS 1.3 suites")
        .with_client_cert_verifier(verifier)
        .with_cert_resolver(resolver);
    config.session_storage = Arc::new(NoServerSessionStorage {});
    config.send_tls13_tickets = 0;
    config.alpn_protocols = vec![APPLICATION_PROTOCOL.into()];
    Arc::new(config)
}

pub(crate) fn start_server(config: &Arc<ServerConfig>) -> Result<Connection> {
    ServerConnection::new(config.clone()).map(Into::into).map_err(convert_start_error)
}

pub(crate) fn convert_start_error(error: rustls::Error) -> Error {
    Error::from_resource("start TLS")(io::Error::other(error))
}

/// Creates the Ed25519 key of `seed`, with its raw public key (RFC 7250) as the certificate.
pub(crate) fn create_raw_key(seed: &[u8; KEY_BYTES]) -> Arc<CertifiedKey> {
    let pkcs8 = Zeroizing::new([ED25519_PKCS8_PREFIX, seed].concat());
    let key = any_eddsa_type(&pkcs8.as_slice().into()).expect("any 32 bytes are a seed");
    let public_key = key.public_key().expect("Ed25519 keys expose their public key").to_vec();
    Arc::new(CertifiedKey::new(vec![public_key.into()], key))
}
