//! The TLS server name by which a listener with many secrets finds the client's.
//!
//! A TLS server authenticates first, so it must know which secret the client has. The name is a
//! random nonce and a tag of that nonce under the secret. Without the secret, it is
//! indistinguishable from random, and the names of two connections are unlinkable.

use aws_lc_rs::hmac;
use rustls::pki_types::ServerName;

use crate::error::Result;
use crate::secret::Secret;
use crate::system::generate_nonce;

/// Reserved by RFC 6761, so that it never names a real host.
const NAME_SUFFIX: &str = ".invalid";

/// A nonce or a tag.
type NameField = [u8; 12];

/// Generates and recognises the server names of one secret.
#[derive(Clone, Debug)]
pub(super) struct ServerNameKey(hmac::Key);

impl ServerNameKey {
    pub fn new(secret: &Secret) -> Self {
        Self(hmac::Key::new(hmac::HMAC_SHA256, &*secret.derive_key("veilset v1 tls server name")))
    }

    pub fn generate_name(&self) -> Result<ServerName<'static>> {
        Ok(self.format_name(generate_nonce()?))
    }

    pub fn format_name(&self, nonce: NameField) -> ServerName<'static> {
        let label =
            base16ct::lower::encode_string([nonce, self.compute_tag(&nonce)].as_flattened());
        ServerName::try_from(label + NAME_SUFFIX).expect("48 hex digits are a valid label")
    }

    pub fn compute_tag(&self, nonce: &NameField) -> NameField {
        *hmac::sign(&self.0, nonce).as_ref().first_chunk().expect("SHA-256 has 32 bytes")
    }
}

/// Returns the nonce and the tag in a server name.
pub(super) fn parse_name(name: &str) -> Option<[NameField; 2]> {
    let mut fields = [NameField::default(); 2];
    base16ct::lower::decode(name.strip_suffix(NAME_SUFFIX)?, fields.as_flattened_mut()).ok()?;
    Some(fields)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_unique_and_only_their_secret_recognises_them() {
        let [key, other_key] = [(); 2].map(|()| ServerNameKey::new(&Secret::generate().unwrap()));
        let [[nonce, tag], second] =
            [(); 2].map(|()| parse_name(&key.generate_name().unwrap().to_str()).unwrap());
        assert!(key.compute_tag(&nonce) == tag && other_key.compute_tag(&nonce) != tag);
        assert!(nonce != second[0] && tag != second[1]);
    }
}
