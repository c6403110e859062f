//! The signed request with which a client joins a run.
//!
//! The signature keeps others from taking a party's place at the relay. Confidentiality and
//! authentication between the parties rest on their end-to-end TLS alone.
//!
//! The payload is a sequence of fields, each with a 16-bit little-endian length: the body, the
//! signature scheme and the signature. The body is such a sequence too.

use std::time::Duration;

use aws_lc_rs::signature::{ED25519, UnparsedPublicKey};
use rustls::SignatureScheme;
use rustls::pki_types::{CertificateDer, ServerName};
use rustls::sign::CertifiedKey;

use super::packet::{MAX_MEMBERS, MAX_PAYLOAD_BYTES};
use crate::error::{ConfigError, Result};
use crate::identity::PublicKey;
use crate::net::options::MIN_IDLE_TIMEOUT;
use crate::tls::config::{PROVIDER, convert_start_error};

/// Separates these signatures from the TLS signatures of the same key.
const SIGNATURE_LABEL: &[u8] = b"veilset v1 relay hello signature";
const MAX_IDLE_TIMEOUT: Duration = Duration::from_secs(3600);
/// Leaves room for the signature of an 8,192-bit RSA key.
const MAX_BODY_BYTES: usize = 60 << 10;
/// The limit on a chain and on the trusted certificates, which bounds the relay's work.
const MAX_CERTIFICATE_COUNT: usize = 16;

/// The hash of the name that keeps the concurrent runs of one group apart.
pub(crate) type TopicDigest = [u8; 32];

/// Who a client is, and which peers it is waiting for.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Claim {
    /// The member at `own_index` of the group with these keys, which are in ascending order.
    /// It meets only members with the same `topic`.
    Group { keys: Vec<PublicKey>, topic: TopicDigest, own_index: u8, min_members: u8 },
    /// One of the two holders of the secret from which `key` is derived.
    Secret { key: PublicKey },
    /// The owner of `chain`, whose peer has a certificate for `peer_name` under `trusted`.
    Certificate {
        chain: Vec<CertificateDer<'static>>,
        trusted: Vec<CertificateDer<'static>>,
        peer_name: ServerName<'static>,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Hello {
    pub claim: Claim,
    /// How long the relay lets a connection of this run be silent.
    pub idle_timeout: Duration,
}

impl Hello {
    /// Returns the payload of a `Hello` packet, signed with `key` over the relay's `nonce`.
    pub(super) fn sign_payload(&self, key: &CertifiedKey, nonce: &[u8]) -> Result<Vec<u8>> {
        let body = self.encode_body()?;
        let schemes = PROVIDER.signature_verification_algorithms.supported_schemes();
        let signer = key.key.choose_scheme(&schemes).expect("the provider loaded the key");
        let signature = signer.sign(&[SIGNATURE_LABEL, nonce, &body].concat());
        let scheme = u16::from(signer.scheme()).to_le_bytes();
        Ok(join_fields([&body[..], &scheme, &signature.map_err(convert_start_error)?]))
    }

    /// Parses a payload, and verifies that the key in its claim signed it over `nonce`.
    pub(super) fn verify_payload(payload: &[u8], nonce: &[u8]) -> Option<Self> {
        let [body, &[low, high], signature] = split_fields(payload)?[..] else { return None };
        let hello = Self::parse_body(body)?;
        let message = [SIGNATURE_LABEL, nonce, body].concat();
        let is_signed_by = |key: &PublicKey| {
            UnparsedPublicKey::new(&ED25519, key.0).verify(&message, signature).is_ok()
        };
        let is_valid = match &hello.claim {
            Claim::Group { keys, own_index, .. } => is_signed_by(&keys[usize::from(*own_index)]),
            Claim::Secret { key } => is_signed_by(key),
            Claim::Certificate { chain, .. } => {
                let scheme = SignatureScheme::from(u16::from_le_bytes([low, high]));
                let mapping = PROVIDER.signature_verification_algorithms.mapping;
                let (_, algorithms) = mapping.iter().find(|entry| entry.0 == scheme)?;
                let certificate = webpki::EndEntityCert::try_from(&chain[0]).ok()?;
                let verify =
                    |&algorithm| certificate.verify_signature(algorithm, &message, signature);
                algorithms.iter().map(verify).any(|result| result.is_ok())
            }
        };
        is_valid.then_some(hello)
    }

    pub(super) fn encode_body(&self) -> Result<Vec<u8>, ConfigError> {
        let timeout = (self.idle_timeout.min(MAX_IDLE_TIMEOUT).as_millis() as u32).to_le_bytes();
        Ok(match &self.claim {
            Claim::Group { keys, topic, own_index, min_members } => {
                let keys = Vec::from_iter(keys.iter().flat_map(|key| key.0));
                join_fields([&timeout[..], b"group", &keys, topic, &[*own_index, *min_members]])
            }
            Claim::Secret { key } => join_fields([&timeout[..], b"secret", &key.0]),
            Claim::Certificate { chain, trusted, peer_name } => {
                let byte_count: usize = chain.iter().chain(trusted).map(|der| der.len()).sum();
                if byte_count > MAX_BODY_BYTES
                    || chain.len().max(trusted.len()) > MAX_CERTIFICATE_COUNT
                {
                    return Err(ConfigError::TooManyCertificates {
                        max_count: MAX_CERTIFICATE_COUNT,
                        max_bytes: MAX_BODY_BYTES,
                    });
                }
                let [chain, trusted] =
                    [chain, trusted].map(|list| join_fields(list.iter().map(|der| &der[..])));
                let peer_name = peer_name.to_str();
                join_fields([&timeout[..], b"certificate", &chain, &trusted, peer_name.as_bytes()])
            }
        })
    }

    pub(super) fn parse_body(body: &[u8]) -> Option<Self> {
        let fields = split_fields(body)?;
        let (&timeout, claim_fields) = fields.split_first()?;
        let milliseconds = u32::from_le_bytes(timeout.try_into().ok()?);
        let idle_timeout =
            Duration::from_millis(milliseconds.into()).clamp(MIN_IDLE_TIMEOUT, MAX_IDLE_TIMEOUT);
        let claim = match *claim_fields {
            [b"group", keys, topic, &[own_index, min_members]] => {
                let topic = topic.try_into().ok()?;
                let (keys, []) = keys.as_chunks() else { return None };
                let is_valid = keys.len() <= MAX_MEMBERS
                    && keys.is_sorted_by(|first, second| first < second)
                    && usize::from(own_index) < keys.len()
                    && (2..=keys.len()).contains(&min_members.into());
                let keys = keys.iter().copied().map(PublicKey).collect();
                is_valid.then_some(Claim::Group { keys, topic, own_index, min_members })?
            }
            [b"secret", key] => Claim::Secret { key: PublicKey(key.try_into().ok()?) },
            [b"certificate", chain, trusted, peer_name] => Claim::Certificate {
                chain: parse_certificates(chain)?,
                trusted: parse_certificates(trusted)?,
                peer_name: ServerName::try_from(peer_name).ok()?.to_owned(),
            },
            _ => return None,
        };
        Some(Self { claim, idle_timeout })
    }
}

fn parse_certificates(bytes: &[u8]) -> Option<Vec<CertificateDer<'static>>> {
    let fields = split_fields(bytes)?;
    let is_valid = (1..=MAX_CERTIFICATE_COUNT).contains(&fields.len());
    is_valid.then(|| fields.into_iter().map(|der| der.to_vec().into()).collect())
}

fn join_fields<'a>(fields: impl IntoIterator<Item = &'a [u8]>) -> Vec<u8> {
    let mut bytes = Vec::new();
    for field in fields {
        bytes.extend((field.len() as u16).to_le_bytes());
        bytes.extend(field);
    }
    assert!(bytes.len() <= MAX_PAYLOAD_BYTES, "MAX_BODY_BYTES leaves room for the other fields");
    bytes
}

fn split_fields(mut bytes: &[u8]) -> Option<Vec<&[u8]>> {
    let mut fields = Vec::new();
    while !bytes.is_empty() {
        let (&length, rest) = bytes.split_first_chunk()?;
        let field;
        (field, bytes) = rest.split_at_checked(u16::from_le_bytes(length).into())?;
        fields.push(field);
    }
    Some(fields)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::identity::Identity;
    use crate::tls::config::create_raw_key;

    #[test]
    fn hello_verifies_only_unmodified_with_the_claimed_key_and_the_nonce() {
        let mut identities = [(); 3].map(|()| Identity::generate().unwrap());
        identities.sort_by_key(Identity::public_key);
        let keys = Vec::from_iter(identities.iter().map(Identity::public_key));
        let group_claim =
            Claim::Group { keys: keys.clone(), topic: [7; 32], own_index: 1, min_members: 3 };
        for claim in [group_claim, Claim::Secret { key: keys[1] }] {
            let hello = Hello { claim, idle_timeout: Duration::from_secs(30) };
            let sign_as = |index: usize| {
                let key = create_raw_key(&identities[index].derive_signing_seed());
                hello.sign_payload(&key, b"nonce").unwrap()
            };
            let payload = sign_as(1);
            assert_eq!(Hello::verify_payload(&payload, b"nonce").as_ref(), Some(&hello));
            assert_eq!(Hello::verify_payload(&payload, b"other"), None);
            assert_eq!(Hello::verify_payload(&sign_as(0), b"nonce"), None);
            for index in 0..hello.encode_body().unwrap().len() + 2 {
                let mut modified = payload.clone();
                modified[index] ^= 1;
                assert_eq!(Hello::verify_payload(&modified, b"nonce"), None, "byte {index}");
            }
        }
    }
}
