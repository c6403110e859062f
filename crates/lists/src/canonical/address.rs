//! Addresses, networks and ranges, as 128-bit numbers with IPv4 mapped.
//!
//! The standard library's IPv4 parser rejects leading zeros, which lists use for alignment.

use std::net::Ipv6Addr;

use super::spelling::{parse_digits, refang, strip_port, trim};
use crate::error::EntryError;
use crate::kind::Kind;
use crate::network::Network;

/// Below these prefix lengths, host bits suggest a truncated length, as in `8.8.8.8/3`.
const MIN_IPV4_PREFIX_WITH_HOST_BITS: u8 = 16;
const MIN_IPV6_PREFIX_WITH_HOST_BITS: u8 = 32;

/// Four decimal numbers of up to three digits, with dots between and nothing around.
#[inline]
pub(crate) fn parse_dotted_quad(text: &[u8]) -> Option<u128> {
    // The lengths of the numbers are unpredictable, so no branch here depends on them.
    let bytes = match (text.first_chunk(), text.last_chunk()) {
        (Some(&head), Some(&tail)) if text.len() < 16 => {
            let tail = u128::from(u64::from_le_bytes(tail)) << (8 * (text.len() - 8));
            u128::from(u64::from_le_bytes(head)) | tail
        }
        _ if text.len() == 7 => text.iter().rfold(0, |bytes, &byte| bytes << 8 | u128::from(byte)),
        _ => return None,
    };
    // Digits become their values; any other byte gets a bit in its upper half, or is above 9.
    let mut rest = bytes ^ u128::from_le_bytes([b'0'; 16]);
    let (mut address, mut used, mut valid) = (0, 0, true);
    for octet in 0..4 {
        let word = rest as u32;
        let others = (word | ((word & 0x0f0f_0f0f) + 0x0606_0606)) & 0xf0f0_f0f0;
        let digits = (others | 1 << 31).trailing_zeros() / 8;
        let [_, hundreds, tens, ones] = word.unbounded_shl(32 - 8 * digits).to_le_bytes();
        let value = 100 * u32::from(hundreds) + 10 * u32::from(tens) + u32::from(ones);
        let dot_follows = (word >> (8 * digits)) as u8 == b'.' ^ b'0';
        valid &= (digits > 0) & (value < 256) & (dot_follows | (octet == 3));
        address = address << 8 | value;
        used += digits as usize + 1;
        rest >>= 8 * (digits + 1);
    }
    (valid && used == text.len() + 1)
        .then(|| Network::ALL_IPV4.first_address() | u128::from(address))
}

/// RFC 4291's text form, several times as fast as the standard library reads it.
fn parse_ipv6(text: &[u8]) -> Option<u128> {
    let (mut groups, mut count) = ([0; 8], 0);
    let (mut rest, mut gap) = text.strip_prefix(b"::").map_or((text, None), |rest| (rest, Some(0)));
    while !rest.is_empty() {
        let (mut group, mut digits) = (0, 0);
        while digits < 4
            && let Some(digit) = rest.get(digits).map(|&byte| HEX_DIGITS[usize::from(byte)])
            && digit < 16
        {
            (group, digits) = (group << 4 | u16::from(digit), digits + 1);
        }
        *groups.get_mut(count).filter(|_| digits > 0)? = group;
        count += 1;
        rest = match &rest[digits..] {
            [] => &[],
            [b':', b':', rest @ ..] if gap.replace(count).is_none() => rest,
            [b':', rest @ ..] if !rest.is_empty() => rest,
            [b'.', ..] if count < 8 => {
                let quad = parse_dotted_quad(rest)?;
                (groups[count - 1], groups[count]) = ((quad >> 16) as u16, quad as u16);
                count += 1;
                &[]
            }
            _ => return None,
        };
    }
    if gap.is_some() == (count == 8) {
        return None;
    }
    groups[gap.unwrap_or(8)..].rotate_right(8 - count);
    Some(Ipv6Addr::from(groups).to_bits())
}

/// Each byte's value as a hexadecimal digit, or 16.
static HEX_DIGITS: [u8; 256] = {
    let mut table = [16; 256];
    let mut byte = 0;
    while byte < 128u8 {
        if let Some(digit) = (byte as char).to_digit(16) {
            table[byte as usize] = digit as u8;
        }
        byte += 1;
    }
    table
};

/// An address with nothing around it.
#[inline]
pub(crate) fn parse_plain(text: &[u8]) -> Option<u128> {
    parse_dotted_quad(text).or_else(|| parse_ipv6(text))
}

/// An address, or an IPv4 network without host bits, with nothing around it.
#[inline]
pub(crate) fn parse_plain_network(text: &[u8]) -> Option<Network> {
    let [address @ .., b'/', tens @ b'1'..=b'3', ones @ b'0'..=b'9'] = text else {
        return parse_plain(text).map(Network::host);
    };
    let (address, prefix_len) =
        (parse_dotted_quad(address)?, Network::IPV4_OFFSET + 10 * (tens - b'0') + (ones - b'0'));
    (prefix_len <= 128)
        .then(|| Network::new(address, prefix_len))
        .filter(|network| network.first_address() == address)
}

/// An address with nothing around it but, for IPv6, brackets.
pub(crate) fn parse_bare(text: &str) -> Option<u128> {
    let unbracketed = text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
    unbracketed.map_or_else(|| parse_plain(text.as_bytes()), |inner| parse_ipv6(inner.as_bytes()))
}

/// The prefix length, out of 128, of an IPv4 netmask.
pub(crate) fn parse_netmask(text: &str) -> Option<u8> {
    let mask = parse_dotted_quad(text.as_bytes())? as u32;
    let ones = mask.leading_ones();
    (ones == mask.count_ones()).then_some(Network::IPV4_OFFSET + ones as u8)
}

/// The address and prefix length of `address/length`, `address/netmask` or `address netmask`.
fn parse_prefix(text: &str) -> Option<(u128, u8)> {
    let (host, length) = text.split_once('/').or_else(|| split_at_netmask(text))?;
    let (host, length) = (trim(host), trim(length));
    let prefix_len = match parse_netmask(length) {
        _ if host.contains(':') => parse_digits::<u8>(length)?,
        Some(prefix_len) => prefix_len,
        None => parse_digits::<u8>(length)?.checked_add(Network::IPV4_OFFSET)?,
    };
    (prefix_len <= 128).then_some((parse_bare(host)?, prefix_len))
}

/// Without a slash, only a mask that starts with 255 differs from a second address.
fn split_at_netmask(text: &str) -> Option<(&str, &str)> {
    let is_separator =
        |character: char| character.is_whitespace() || matches!(character, ',' | ';');
    let (host, rest) = text.split_once(is_separator)?;
    let rest = rest.trim_start_matches(is_separator);
    let mask =
        ["netmask", "mask"].iter().find_map(|word| rest.strip_prefix(word)).map_or(rest, trim);
    mask.starts_with("255.").then_some((host, mask))
}

/// `first-last`, for IPv4 also after a label and a colon, as in PeerGuardian's lists.
fn parse_range(text: &str) -> Option<(u128, u128)> {
    let (first, last) = text.rsplit_once(['-', '\u{2013}'])?;
    let (first, last) = (trim(first), trim(last));
    let labelled = || parse_dotted_quad(trim(first.rsplit_once(':')?.1).as_bytes());
    Some((parse_bare(first).or_else(labelled)?, parse_bare(last)?))
}

/// The first and last address of an entry.
fn parse_bounds(entry: &str, kind: Kind) -> Result<(u128, u128), EntryError> {
    let entry = &*refang(entry);
    if let Some(address) = parse_bare(entry).or_else(|| parse_bare(strip_port(entry)?)) {
        return Ok((address, address));
    }
    if let Some((address, prefix_len)) = parse_prefix(entry) {
        let network = Network::new(address, prefix_len);
        // Lists of unroutable IPv6 space hold this line; as 0.0.0.0/0 it would cover all of IPv4.
        if network == Network::ALL_IPV4 && entry.contains(':') {
            return Err(EntryError::AllMappedAddresses);
        }
        let min_prefix_len = if network.is_ipv4() {
            MIN_IPV4_PREFIX_WITH_HOST_BITS
        } else {
            MIN_IPV6_PREFIX_WITH_HOST_BITS
        };
        let is_ipv4_outside_its_family = Network::host(address).is_ipv4() && !network.is_ipv4();
        if address != network.first_address()
            && (network.is_wider_than(min_prefix_len) || is_ipv4_outside_its_family)
        {
            return Err(EntryError::HostBitsInWidePrefix);
        }
        return Ok((network.first_address(), network.last_address()));
    }
    let (first, last) = parse_range(entry).ok_or(EntryError::Malformed { kind })?;
    if Network::host(first).is_ipv4() != Network::host(last).is_ipv4() {
        Err(EntryError::MixedFamilies)
    } else if first > last {
        Err(EntryError::ReversedRange)
    } else {
        Ok((first, last))
    }
}

pub(crate) fn parse_address(entry: &str) -> Result<u128, EntryError> {
    let (first, last) = parse_bounds(entry, Kind::Ip)?;
    if first == last { Ok(first) } else { Err(EntryError::OtherKind { kind: Kind::Cidr }) }
}

pub(crate) fn parse_networks(entry: &str) -> Result<impl Iterator<Item = Network>, EntryError> {
    parse_bounds(entry, Kind::Cidr).map(|(first, last)| Network::from_range(first, last))
}

/// Each byte's decimal digits followed by dots, and the number of digits.
static DECIMALS: [([u8; 4], u8); 256] = {
    let mut table = [([b'.'; 4], 0); 256];
    let mut value = 0;
    while value < 256 {
        let digits = 1 + (value > 9) as usize + (value > 99) as usize;
        let (mut index, mut rest) = (digits, value);
        while index > 0 {
            index -= 1;
            table[value].0[index] = b'0' + (rest % 10) as u8;
            rest /= 10;
        }
        table[value].1 = digits as u8;
        value += 1;
    }
    table
};

/// Appends a network; a single address has no prefix length.
pub(crate) fn render_network(network: Network, out: &mut Vec<u8>) {
    render(network.first_address(), out);
    if network.prefix_len() < 128 {
        let (text, digits) = &DECIMALS[usize::from(network.family_prefix_len())];
        out.push(b'/');
        out.extend_from_slice(&text[..usize::from(*digits)]);
    }
}

/// Several times as fast as the standard library writes it.
fn render_ipv6(address: u128, out: &mut Vec<u8>) {
    let groups = Ipv6Addr::from_bits(address).segments();
    // Each step keeps the starts of the runs of zeros that are one group longer.
    let zeros = groups.iter().rfold(0u8, |zeros, &group| zeros << 1 | u8::from(group == 0));
    let (mut starts, mut gap) = (zeros & zeros >> 1, 8..8);
    for length in 2.. {
        if starts == 0 {
            break;
        }
        let start = starts.trailing_zeros() as usize;
        (gap, starts) = (start..start + length, starts & starts >> 1);
    }
    let (mut text, mut end) = ([b':'; 48], usize::from(gap.start == 0));
    for (index, group) in groups.into_iter().enumerate() {
        if gap.contains(&index) {
            end += usize::from(index == gap.start);
            continue;
        }
        let digits =
            [12, 8, 4, 0].map(|shift| b"0123456789abcdef"[usize::from(group >> shift & 15)]);
        let skipped = (group | 1).leading_zeros() / 4;
        let word = (u64::from_le_bytes([b':'; 8]) << 32 | u64::from(u32::from_le_bytes(digits)))
            >> (8 * skipped);
        text[end..end + 8].copy_from_slice(&word.to_le_bytes());
        end += 5 - skipped as usize;
    }
    let ends_with_gap = gap.contains(&7);
    out.extend_from_slice(&text[..end - usize::from(!ends_with_gap)]);
}

/// Appends a dotted quad, or IPv6 as RFC 5952 writes it.
#[inline]
pub(crate) fn render(address: u128, out: &mut Vec<u8>) {
    if !Network::host(address).is_ipv4() {
        return render_ipv6(address, out);
    }
    // Copies of a constant size are single stores; the excess is cut off again.
    let mut end = out.len();
    out.extend_from_slice(&[0; 16]);
    for octet in (address as u32).to_be_bytes() {
        let (text, digits) = DECIMALS[usize::from(octet)];
        out[end..end + 4].copy_from_slice(&text);
        end += usize::from(digits) + 1;
    }
    out.truncate(end - 1);
}
