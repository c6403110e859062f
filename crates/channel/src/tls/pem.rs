//! Loads certificates and keys from PEM files, with errors that name the cause.

use std::fmt::Display;
use std::path::Path;

use rustls::InconsistentKeys;
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::server::ParsedCertificate;
use rustls::sign::CertifiedKey;

use super::config::PROVIDER;
use super::verify::{CertificateVerifier, find_webpki_error};
use crate::error::{ConfigError, PemProblem};
use crate::text_file::read_text_file;

/// Several times the size of a system's bundle of public authorities.
const MAX_FILE_BYTES: usize = 4 << 20;
const CERTIFICATES: &str = "PEM certificates";
const PRIVATE_KEY: &str = "a PEM private key";

/// Loads this side's certificate chain and its private key.
pub(super) fn load_certified_key(
    certificate_path: &Path,
    key_path: &Path,
) -> Result<CertifiedKey, ConfigError> {
    let chain = read_certificates(certificate_path)?;
    if let Err(error) = ParsedCertificate::try_from(&chain[0]) {
        let problem = match find_webpki_error(&error) {
            Some(webpki::Error::UnsupportedCertVersion) => PemProblem::Version1Certificate,
            _ => describe_malformed(error),
        };
        return Err(create_error(certificate_path, CERTIFICATES, problem));
    }
    let key = read_sections::<PrivateKeyDer>(key_path, "pkey").and_then(|mut keys| {
        CertifiedKey::from_der(chain, keys.swap_remove(0), &PROVIDER).map_err(|error| match error {
            rustls::Error::InconsistentKeys(InconsistentKeys::KeyMismatch) => {
                PemProblem::KeyMismatch { certificate_path: certificate_path.into() }
            }
            _ => describe_malformed(error),
        })
    });
    key.map_err(|problem| create_error(key_path, PRIVATE_KEY, problem))
}

/// Loads the trusted certificates in `ca_path`.
pub(super) fn load_verifier(
    ca_path: &Path,
    peer_name: ServerName<'static>,
) -> Result<CertificateVerifier, ConfigError> {
    CertificateVerifier::new(read_certificates(ca_path)?, peer_name)
        .map_err(|error| create_error(ca_path, CERTIFICATES, describe_malformed(error)))
}

fn read_certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, ConfigError> {
    read_sections(path, "x509").map_err(|problem| create_error(path, CERTIFICATES, problem))
}

/// Returns at least one section of type `T`. `openssl_command` converts that type from DER.
fn read_sections<T: PemObject>(
    path: &Path,
    openssl_command: &'static str,
) -> Result<Vec<T>, PemProblem> {
    let text = read_text_file(path, MAX_FILE_BYTES)
        .map_err(|error| PemProblem::Unreadable { cause: error.into() })?
        .ok_or(PemProblem::TooLarge { max_bytes: MAX_FILE_BYTES })?;
    let is_encrypted_key = openssl_command == "pkey"
        && (text.contains("BEGIN ENCRYPTED PRIVATE KEY")
            || text.contains("Proc-Type: 4,ENCRYPTED"));
    // DER starts with the tag of a SEQUENCE, which is the character `0`.
    let is_der = text.starts_with('0') && text.contains(char::REPLACEMENT_CHARACTER);
    match T::pem_slice_iter(text.as_bytes()).collect::<Result<Vec<_>, _>>() {
        Ok(sections) if !sections.is_empty() => Ok(sections),
        _ if is_encrypted_key => Err(PemProblem::EncryptedKey),
        _ if is_der => Err(PemProblem::DerEncoded { command: openssl_command }),
        Ok(_) => Err(PemProblem::SectionMissing),
        // The library's messages quote the file, which may contain a private key.
        Err(pem::Error::MissingSectionEnd { .. }) => {
            Err(describe_malformed("an END line is missing"))
        }
        Err(_) => Err(describe_malformed("a BEGIN line or the Base64 text after it is damaged")),
    }
}

fn describe_malformed(reason: impl Display) -> PemProblem {
    PemProblem::Malformed { reason: reason.to_string() }
}

fn create_error(path: &Path, expected: &'static str, problem: PemProblem) -> ConfigError {
    ConfigError::InvalidPemFile { path: path.into(), expected, problem }
}
