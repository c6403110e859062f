//! The indicator types of MISP, STIX and threat feeds, and the kinds that they correspond to.

use crate::kind::Kind;

/// What a typed value is to a list of some kind.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum TypeMatch<'a> {
    /// This part of the value is of the kind.
    Entry(&'a str),
    /// The type is known, and of another kind.
    OtherType,
    UnknownType,
}

/// Matches `value`, whose type is `type_name`, against `kind`. MISP joins two of each with `|`.
pub fn match_type<'a>(kind: Kind, type_name: &str, value: &'a str) -> TypeMatch<'a> {
    let parts = match (type_name.split_once('|'), value.rsplit_once('|')) {
        (Some(types), Some(values)) => [Some((types.0, values.0)), Some((types.1, values.1))],
        (Some(types), None) => [Some((types.0, value)), None],
        (None, _) => [Some((type_name, value)), None],
    };
    let mut outcome = TypeMatch::UnknownType;
    for (type_name, value) in parts.into_iter().flatten() {
        // Some feeds give a server's address the type of a host name.
        let is_address =
            || value.ends_with(|last: char| last.is_ascii_digit()) && Kind::Ip.parse(value).is_ok();
        let kinds = match get_kinds(type_name) {
            Some([Kind::Domain]) if is_address() => Some(&[Kind::Ip, Kind::Cidr][..]),
            kinds => kinds,
        };
        match kinds {
            // A type such as `hash` covers digests of every length.
            Some([Kind::Hash, _, _, _])
                if kind.parse(value).is_err() && Kind::Hash.parse(value).is_ok() =>
            {
                outcome = TypeMatch::OtherType;
            }
            Some(kinds) if kinds.contains(&kind) => return TypeMatch::Entry(value),
            Some(_) => outcome = TypeMatch::OtherType,
            None => {}
        }
    }
    outcome
}

/// The kinds that a type's values have; `None` for an unknown type.
fn get_kinds(type_name: &str) -> Option<&'static [Kind]> {
    let (mut buffer, mut len) = ([0; 24], 0);
    for byte in type_name.bytes().filter(u8::is_ascii_alphanumeric) {
        *buffer.get_mut(len)? = byte.to_ascii_lowercase();
        len += 1;
    }
    let name = str::from_utf8(&buffer[..len]).ok()?;
    let algorithm = name.strip_prefix("filehash").or_else(|| name.strip_suffix("hash"));
    Some(match algorithm.filter(|name| name.starts_with("sha") || *name == "md5").unwrap_or(name) {
        "ip" | "ipv4" | "ipv6" | "ipsrc" | "ipdst" | "ipport" | "ipaddress" | "ipv4addr"
        | "ipv6addr" | "ipv4address" | "ipv6address" | "cidr" | "network" | "netblock" => {
            &[Kind::Ip, Kind::Cidr]
        }
        "domain" | "domainname" | "hostname" | "fqdn" => &[Kind::Domain],
        "url" => &[Kind::Url],
        "email" | "emailsrc" | "emaildst" | "emailaddr" | "emailaddress" | "emailreplyto" => {
            &[Kind::Email]
        }
        "md5" => &[Kind::Hash, Kind::Md5],
        "sha1" => &[Kind::Hash, Kind::Sha1],
        "sha256" => &[Kind::Hash, Kind::Sha256],
        "sha224" | "sha384" | "sha512" | "sha3224" | "sha3256" | "sha3384" | "sha3512" => {
            &[Kind::Hash]
        }
        "hash" | "filehash" => &[Kind::Hash, Kind::Md5, Kind::Sha1, Kind::Sha256],
        "file" | "filename" | "filepath" | "path" | "process" | "mutex" | "regkey"
        | "registrykey" | "imphash" | "authentihash" | "ssdeep" | "ja3" | "link" | "port"
        | "cve" | "yara" | "useragent" => &[],
        _ => return None,
    })
}
