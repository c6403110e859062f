//! The kinds of item.

use strum::VariantArray;

use crate::items::Width;
use crate::message::quote_excerpt;
use crate::network::Network;

pub(crate) const MAX_TEXT_BYTES: usize = 64 << 10;
pub(crate) const MAX_URL_BYTES: usize = 64 << 10;
pub(crate) const MAX_DOMAIN_BYTES: usize = 253;
pub(crate) const MAX_LOCAL_PART_BYTES: usize = 64;
/// A plus and 17 digits, since some German numbers exceed the 15 of E.164.
pub(crate) const MAX_PHONE_BYTES: usize = 18;
pub(crate) const MAX_DIGEST_BYTES: usize = 64;

/// The type of the items of a list. Each kind has one canonical form; byte order is the output order.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Hash,
    strum::Display,
    strum::EnumString,
    strum::IntoStaticStr,
    VariantArray,
)]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
#[strum(parse_err_ty = UnknownKind, parse_err_fn = UnknownKind::new)]
pub enum Kind {
    /// UTF-8 in NFC, without surrounding white space, direction marks, or control characters but tab.
    Text,
    /// An address as 16 bytes; IPv4 is mapped into `::ffff:0:0/96`.
    Ip,
    /// A [`Network`] as 17 bytes: its first address, then its prefix length out of 128.
    Cidr,
    /// A name of two or more labels, in lower-case ASCII, without a final dot.
    Domain,
    /// A URL with a host and no credentials, as the WHATWG URL Standard writes it.
    Url,
    /// A mail address in lower case, with a canonical domain.
    Email,
    /// A digest of 16, 20, 28, 32, 48 or 64 bytes.
    Hash,
    /// A digest of 16 bytes.
    Md5,
    /// A digest of 20 bytes.
    Sha1,
    /// A digest of 32 bytes.
    Sha256,
    /// A telephone number in E.164: `+`, the country code and the national number.
    Phone,
}

impl Kind {
    /// Every kind.
    pub const ALL: [Kind; Self::VARIANTS.len()] = *Self::VARIANTS.first_chunk().unwrap();

    /// The name of the kind in options and messages.
    pub fn name(self) -> &'static str {
        self.into()
    }

    /// Whether items are digests.
    pub const fn is_digest(self) -> bool {
        matches!(self, Self::Hash | Self::Md5 | Self::Sha1 | Self::Sha256)
    }

    /// One item of this kind in words, such as "an IP address".
    pub const fn description(self) -> &'static str {
        match self {
            Self::Text => "text",
            Self::Ip => "an IP address",
            Self::Cidr => "a network or a range of addresses",
            Self::Domain => "a domain name",
            Self::Url => "a URL",
            Self::Email => "an email address",
            Self::Phone => "a telephone number",
            Self::Hash => "a hexadecimal digest",
            Self::Md5 => "an MD5 digest (32 hex digits)",
            Self::Sha1 => "a SHA-1 digest (40 hex digits)",
            Self::Sha256 => "a SHA-256 digest (64 hex digits)",
        }
    }

    /// The version of the canonical form. It rises whenever an entry would give other bytes.
    pub const fn normalization_version(self) -> u32 {
        match self {
            Self::Text | Self::Url => 2,
            _ => 1,
        }
    }

    /// The length of canonical items.
    pub const fn width(self) -> Width {
        match self {
            Self::Text => Width::Variable { default_mean: 64, max: MAX_TEXT_BYTES },
            Self::Ip | Self::Md5 => Width::Fixed(16),
            Self::Cidr => Width::Fixed(Network::BYTES),
            Self::Domain => Width::Variable { default_mean: 64, max: MAX_DOMAIN_BYTES },
            Self::Url => Width::Variable { default_mean: 160, max: MAX_URL_BYTES },
            Self::Email => Width::Variable {
                default_mean: 64,
                max: MAX_LOCAL_PART_BYTES + 1 + MAX_DOMAIN_BYTES,
            },
            Self::Hash => Width::Variable { default_mean: 32, max: MAX_DIGEST_BYTES },
            Self::Phone => Width::Variable { default_mean: 16, max: MAX_PHONE_BYTES },
            Self::Sha1 => Width::Fixed(20),
            Self::Sha256 => Width::Fixed(32),
        }
    }
}

/// A name that no [`Kind`] has.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{} is not a kind; choose from {}", quote_excerpt(.name), Kind::ALL.map(Kind::name).join(", "))]
#[non_exhaustive]
pub struct UnknownKind {
    /// The rejected name.
    pub name: String,
}

impl UnknownKind {
    fn new(name: &str) -> Self {
        Self { name: name.into() }
    }
}
