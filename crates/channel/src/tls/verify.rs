//! Verifies the peer's raw public key or certificate.

use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{WebPkiServerVerifier, verify_server_name};
use rustls::crypto::{verify_tls13_signature, verify_tls13_signature_with_raw_key};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::server::{ParsedCertificate, WebPkiClientVerifier};
use rustls::{
    CertificateError, DigitallySignedStruct, DistinguishedName, Error, PeerIncompatible,
    RootCertStore, SignatureScheme,
};

use super::config::PROVIDER;

/// The TLS role in which a peer presents its key.
#[derive(Clone, Copy)]
pub(crate) enum TlsRole {
    Client,
    Server,
}

/// Accepts a peer that signs the handshake with one of these raw public keys.
#[derive(Debug)]
pub(crate) struct PinnedKeyVerifier(pub Vec<CertificateDer<'static>>);

impl PinnedKeyVerifier {
    const USES_RAW_KEYS: bool = true;

    fn verify_peer(
        &self,
        _: TlsRole,
        key: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: UnixTime,
    ) -> Result<(), Error> {
        if self.0.iter().any(|pinned_key| pinned_key == key) {
            Ok(())
        } else {
            Err(CertificateError::ApplicationVerificationFailure.into())
        }
    }
}

/// Accepts a peer whose certificate is trusted and has the expected name. Trust alone would admit
/// everyone whom the authority has ever certified.
#[derive(Debug)]
pub(crate) struct CertificateVerifier {
    pub trusted_certificates: Vec<CertificateDer<'static>>,
    pub peer_name: ServerName<'static>,
    server_verifier: Arc<WebPkiServerVerifier>,
    client_verifier: Arc<dyn ClientCertVerifier>,
}

impl CertificateVerifier {
    const USES_RAW_KEYS: bool = false;

    pub fn new(
        trusted_certificates: Vec<CertificateDer<'static>>,
        peer_name: ServerName<'static>,
    ) -> Result<Self, Error> {
        let mut roots = RootCertStore::empty();
        trusted_certificates.iter().try_for_each(|root| roots.add(root.clone()))?;
        let roots = Arc::new(roots);
        let server = WebPkiServerVerifier::builder_with_provider(roots.clone(), PROVIDER.clone());
        let client = WebPkiClientVerifier::builder_with_provider(roots, PROVIDER.clone());
        let (server_verifier, client_verifier) = server
            .build()
            .and_then(|server_verifier| Ok((server_verifier, client.build()?)))
            .map_err(|error| Error::General(error.to_string()))?;
        Ok(Self { trusted_certificates, peer_name, server_verifier, client_verifier })
    }

    /// Accepts a certificate that chains to a trusted one, or that is itself trusted.
    pub fn verify_peer(
        &self,
        role: TlsRole,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> Result<(), Error> {
        self.verify_name(certificate)?;
        let result = match role {
            TlsRole::Client => {
                self.client_verifier.verify_client_cert(certificate, intermediates, now).map(drop)
            }
            TlsRole::Server => self
                .server_verifier
                .verify_server_cert(certificate, intermediates, &self.peer_name, &[], now)
                .map(drop),
        };
        match result {
            Err(error) if self.is_pinned(certificate) && is_irrelevant_if_pinned(&error) => Ok(()),
            result => result,
        }
    }

    pub fn verify_name(&self, certificate: &CertificateDer<'_>) -> Result<(), Error> {
        match verify_server_name(&ParsedCertificate::try_from(certificate)?, &self.peer_name) {
            // `openssl req -x509` adds no subject alternative name by default. If that
            // certificate is the only trusted one, it identifies the peer by itself.
            Err(Error::InvalidCertificate(CertificateError::NotValidForNameContext {
                presented,
                ..
            })) if presented.is_empty()
                && self.trusted_certificates.len() == 1
                && self.is_pinned(certificate) =>
            {
                Ok(())
            }
            result => result,
        }
    }

    fn is_pinned(&self, certificate: &CertificateDer<'_>) -> bool {
        self.trusted_certificates.iter().any(|trusted| trusted == certificate)
    }
}

/// Whether `error` concerns only the chain or the name. webpki checks the validity period before
/// either, so an expired certificate is never excused.
fn is_irrelevant_if_pinned(error: &Error) -> bool {
    use CertificateError::{BadSignature, NotValidForNameContext, UnknownIssuer};
    matches!(
        error,
        Error::InvalidCertificate(UnknownIssuer | BadSignature | NotValidForNameContext { .. })
    ) || matches!(find_webpki_error(error), Some(webpki::Error::CaUsedAsEndEntity))
}

/// The webpki error inside `error`, if rustls has no variant of its own for it.
pub(crate) fn find_webpki_error(error: &Error) -> Option<&webpki::Error> {
    let Error::InvalidCertificate(CertificateError::Other(other)) = error else { return None };
    other.0.downcast_ref()
}

/// The methods that rustls's two verifier traits have in common.
macro_rules! signature_methods {
    () => {
        fn verify_tls12_signature(
            &self,
            _: &[u8],
            _: &CertificateDer<'_>,
            _: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            Err(PeerIncompatible::Tls12NotOfferedOrEnabled.into())
        }

        fn verify_tls13_signature(
            &self,
            transcript: &[u8],
            certificate: &CertificateDer<'_>,
            signature: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            let algorithms = &PROVIDER.signature_verification_algorithms;
            if Self::USES_RAW_KEYS {
                let key = certificate.as_ref().into();
                verify_tls13_signature_with_raw_key(transcript, &key, signature, algorithms)
            } else {
                verify_tls13_signature(transcript, certificate, signature, algorithms)
            }
        }

        fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
            if Self::USES_RAW_KEYS {
                vec![SignatureScheme::ED25519]
            } else {
                PROVIDER.signature_verification_algorithms.supported_schemes()
            }
        }

        fn requires_raw_public_keys(&self) -> bool {
            Self::USES_RAW_KEYS
        }
    };
}

/// Implements both verifier traits for a type with `verify_peer` and `USES_RAW_KEYS`.
macro_rules! implement_verifiers {
    ($verifier:ty) => {
        impl ServerCertVerifier for $verifier {
            fn verify_server_cert(
                &self,
                certificate: &CertificateDer<'_>,
                intermediates: &[CertificateDer<'_>],
                _: &ServerName<'_>,
                _: &[u8],
                now: UnixTime,
            ) -> Result<ServerCertVerified, Error> {
                self.verify_peer(TlsRole::Server, certificate, intermediates, now)?;
                Ok(ServerCertVerified::assertion())
            }

            signature_methods!();
        }

        impl ClientCertVerifier for $verifier {
            fn root_hint_subjects(&self) -> &[DistinguishedName] {
                &[]
            }

            fn verify_client_cert(
                &self,
                certificate: &CertificateDer<'_>,
                intermediates: &[CertificateDer<'_>],
                now: UnixTime,
            ) -> Result<ClientCertVerified, Error> {
                self.verify_peer(TlsRole::Client, certificate, intermediates, now)?;
                Ok(ClientCertVerified::assertion())
            }

            signature_methods!();
        }
    };
}

implement_verifiers!(PinnedKeyVerifier);
implement_verifiers!(CertificateVerifier);
