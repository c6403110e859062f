//! The options that turn rows into records, or keys into digests.

use std::str::FromStr;

use aws_lc_rs::digest::{SHA256, digest};

use super::filter::Column;
use crate::items::Items;
use crate::kind::Kind;
use crate::message::quote_excerpt;
use crate::schema::Schema;

/// The hash function that replaces each key by a digest, to meet a peer that holds only digests.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumString)]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
#[strum(parse_err_ty = MatchOptionError, parse_err_fn = MatchOptionError::from_hash_name)]
#[non_exhaustive]
pub enum KeyHash {
    /// SHA-256 of the canonical key as UTF-8, with tabs between the fields of a compound key.
    Sha256,
}

impl KeyHash {
    /// The kind of the digests.
    pub fn to_kind(self) -> Kind {
        Kind::Sha256
    }

    pub(super) fn hash_items(self, schema: Schema, items: &Items) -> Items {
        let width = self.to_kind().width();
        let mut digests = Items::with_capacity(width, items.len(), items.len() * width.max());
        let mut text = Vec::new();
        for item in items.iter() {
            text.clear();
            for field in schema.fields(item) {
                schema.kind.render_into(field, &mut text);
                text.push(b'\t');
            }
            digests.push(digest(&SHA256, &text[..text.len() - 1]).as_ref());
        }
        digests
    }
}

/// One of the keys by which a row can match. It is parsed from `KIND=COLUMN`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MatchKey {
    /// The kind of the column's entries.
    pub kind: Kind,
    /// The column.
    pub column: Column,
}

impl FromStr for MatchKey {
    type Err = MatchOptionError;

    fn from_str(text: &str) -> Result<Self, MatchOptionError> {
        let parse = |(kind, column): (&str, &str)| {
            Some(Self { kind: kind.trim().parse().ok()?, column: column.parse().ok()? })
        };
        text.split_once('=')
            .and_then(parse)
            .ok_or(MatchOptionError::InvalidKey { text: text.into() })
    }
}

/// The text of an option is not a [`KeyHash`] or a [`MatchKey`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message explains it")]
pub enum MatchOptionError {
    #[error("{} is not a supported hash function: write sha256", quote_excerpt(.name))]
    UnknownHash { name: String },
    #[error(
        "{} is not a kind and a column, such as email=mail; the kinds are {}",
        quote_excerpt(.text),
        Kind::ALL.map(Kind::name).join(", ")
    )]
    InvalidKey { text: String },
}

impl MatchOptionError {
    fn from_hash_name(name: &str) -> Self {
        Self::UnknownHash { name: name.into() }
    }
}
