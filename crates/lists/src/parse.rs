//! Conversion between text and canonical items: the one place that dispatches on [`Kind`].

use std::fmt;
use std::str::FromStr;

use crate::canonical::spelling::trim;
use crate::canonical::{address, digest, domain, email, phone, text, url};
use crate::error::EntryError;
use crate::items::Items;
use crate::kind::Kind;
use crate::network::Network;

impl Kind {
    /// The canonical items of one entry: one, or several for a `cidr` range.
    pub fn parse(self, entry: &str) -> Result<Items, EntryError> {
        let mut items = Items::new(self.width());
        self.parse_into(entry, &mut items).map(|()| items)
    }

    /// Adds the canonical items of one entry to `items`, which an error leaves as it was.
    pub fn parse_into(self, entry: &str, items: &mut Items) -> Result<(), EntryError> {
        if self.push_plain(entry.as_bytes(), items) {
            return Ok(());
        }
        let entry = trim(entry);
        if entry.is_empty() {
            return Err(EntryError::Empty);
        }
        match self {
            Self::Text => items.push(text::parse(entry)?.as_bytes()),
            Self::Ip => items.push(&address::parse_address(entry)?.to_be_bytes()),
            Self::Cidr => items.extend(address::parse_networks(entry)?.map(Network::to_bytes)),
            Self::Domain => items.push(domain::parse(entry)?.as_bytes()),
            Self::Url => items.push(url::parse(entry)?.as_bytes()),
            Self::Email => items.push(email::parse(entry)?.as_bytes()),
            Self::Phone => items.push(phone::parse(entry, None)?.as_bytes()),
            Self::Hash | Self::Md5 | Self::Sha1 | Self::Sha256 => {
                digest::parse_into(self, entry, items)?;
            }
        }
        Ok(())
    }

    /// The fast path: adds `entry` if it has the kind's usual spelling
    /// and nothing around it.
    #[inline]
    pub(crate) fn push_plain(self, entry: &[u8], items: &mut Items) -> bool {
        match self {
            Self::Ip => address::parse_plain(entry).map(|ip| items.push(&ip.to_be_bytes())),
            Self::Cidr => {
                address::parse_plain_network(entry).map(|network| items.push(&network.to_bytes()))
            }
            Self::Domain => domain::is_canonical(entry).then(|| items.push(entry)),
            Self::Hash | Self::Md5 | Self::Sha1 | Self::Sha256 => {
                digest::parse_hex_into(self, entry, items).ok()
            }
            Self::Text => text::is_plain_ascii(entry).then(|| items.push(entry)),
            Self::Url => url::is_plain(entry).then(|| items.push(entry)),
            Self::Phone => phone::is_canonical(entry).then(|| items.push(entry)),
            Self::Email => email::is_plain(entry).then(|| items.push(entry)),
        }
        .is_some()
    }

    /// Whether some entry parses to exactly these bytes.
    #[inline]
    pub fn is_canonical(self, item: &[u8]) -> bool {
        match self {
            Self::Text => text::is_canonical(item),
            Self::Ip => item.len() == 16,
            Self::Cidr => Network::from_bytes(item).is_some(),
            Self::Domain => domain::is_canonical(item),
            Self::Url => url::is_canonical(item),
            Self::Phone => phone::is_canonical(item),
            Self::Email => email::is_canonical(item),
            Self::Hash | Self::Md5 | Self::Sha1 | Self::Sha256 => {
                digest::check_digest(self, item).is_ok()
            }
        }
    }

    /// A canonical item as text, which parses back to it. May panic on any other bytes.
    pub fn render(self, item: &[u8]) -> String {
        let mut text = Vec::new();
        self.render_into(item, &mut text);
        String::from_utf8(text).expect("a canonical item renders as UTF-8")
    }

    /// Appends what [`render`](Self::render) gives to `out`, as UTF-8.
    #[inline]
    pub fn render_into(self, item: &[u8], out: &mut Vec<u8>) {
        match self {
            Self::Text | Self::Domain | Self::Url | Self::Email | Self::Phone => {
                out.extend_from_slice(item)
            }
            Self::Ip => {
                address::render(u128::from_be_bytes(item.try_into().expect("an address")), out);
            }
            Self::Cidr => {
                address::render_network(Network::from_bytes(item).expect("a network"), out)
            }
            Self::Hash | Self::Md5 | Self::Sha1 | Self::Sha256 => digest::render(item, out),
        }
    }
}

impl fmt::Display for Network {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&Kind::Cidr.render(&self.to_bytes()))
    }
}

impl fmt::Debug for Network {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl FromStr for Network {
    type Err = EntryError;

    fn from_str(entry: &str) -> Result<Self, EntryError> {
        let mut networks = address::parse_networks(trim(entry))?;
        match (networks.next(), networks.next()) {
            (Some(network), None) => Ok(network),
            _ => Err(EntryError::SeveralNetworks),
        }
    }
}
