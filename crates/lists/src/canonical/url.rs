//! URLs: the WHATWG URL Standard's serialisation, with a canonical host.

use memchr::{memchr, memchr_iter};
use url::{Host, Url};

use super::spelling::{DEFANG_MARKERS, refang, replace_markers, strip_prefix_any_case};
use super::{address, domain, text};
use crate::error::EntryError;
use crate::kind::{Kind, MAX_URL_BYTES as MAX_BYTES};

/// The extensions of the files that threat reports name. None is a top-level domain.
const FILE_EXTENSIONS: &str = "apk bat cmd dll doc docm docx exe hta jar js lnk msi pdf ps1 rar scr sys txt vbs xls xlsm xlsx";

const DEFANGED_SCHEMES: [(&str, &str); 3] =
    [("hxxp://", "http://"), ("hxxps://", "https://"), ("fxp://", "ftp://")];

pub(crate) fn parse(entry: &str) -> Result<String, EntryError> {
    let url = normalize(entry)?;
    // The peer accepts only fixed points of `normalize`, so any other URL is rejected before the run.
    if url == entry || is_canonical(url.as_bytes()) {
        Ok(url)
    } else {
        Err(EntryError::Malformed { kind: Kind::Url })
    }
}

pub(crate) fn is_canonical(item: &[u8]) -> bool {
    is_plain(item) || str::from_utf8(item).is_ok_and(is_fixed_point)
}

fn is_fixed_point(url: &str) -> bool {
    normalize(url).is_ok_and(|again| again == url)
}

/// Whether this is a web address in which the parser, ten times slower, has nothing to change.
#[inline]
pub(crate) fn is_plain(item: &[u8]) -> bool {
    let (rest, default_port): (_, &[u8]) = match item {
        [b'h', b't', b't', b'p', b':', b'/', b'/', rest @ ..] => (rest, b"80"),
        [b'h', b't', b't', b'p', b's', b':', b'/', b'/', rest @ ..] => (rest, b"443"),
        _ => return false,
    };
    let Some((host, path)) = memchr(b'/', rest).map(|at| rest.split_at(at)) else { return false };
    let (host, port) = host.split_at(memchr(b':', host).unwrap_or(host.len()));
    let is_plain_port = |port| port != default_port && is_decimal::<u16>(port);
    item.len() <= MAX_BYTES
        && is_plain_host(host)
        && port.strip_prefix(b":").is_none_or(is_plain_port)
        && is_plain_path(path)
}

fn is_plain_host(host: &[u8]) -> bool {
    let labels = || host.rsplit(|&byte| byte == b'.');
    match labels().next() {
        // The parser takes a host that ends in a number, even a hexadecimal one, for an address.
        Some([b'0'..=b'9', ..]) => labels().count() == 4 && labels().all(is_decimal::<u8>),
        _ => domain::is_canonical(host) && !has_pair(host, *b"--"),
    }
}

fn is_decimal<T: std::str::FromStr>(digits: &[u8]) -> bool {
    matches!(digits, [b'0'] | [b'1'..=b'9', ..])
        && str::from_utf8(digits).is_ok_and(|digits| digits.parse::<T>().is_ok())
}

/// No byte to escape or refang, no segment that could be `..`, and escapes in upper case.
fn is_plain_path(path: &[u8]) -> bool {
    let is_kept = |byte: u8| {
        let is_special = matches!(byte, b'\'' | b')' | b'<' | b'>');
        matches!(byte, b'$'..=b'Z') & !is_special | byte.is_ascii_lowercase() | (byte == b'_')
    };
    let is_plain_escape = |at: usize| match path[at + 1..].first_chunk() {
        Some(digits @ [b'0'..=b'9' | b'A'..=b'F', b'0'..=b'9' | b'A'..=b'F']) => digits != b"2E",
        _ => false,
    };
    path.iter().fold(true, |plain, &byte| plain & is_kept(byte))
        && !has_pair(path, *b"/.")
        && memchr_iter(b'%', path).all(is_plain_escape)
}

/// Without an early exit, which lets the compiler compare many bytes at once.
fn has_pair(bytes: &[u8], [first, second]: [u8; 2]) -> bool {
    let pairs = bytes.iter().zip(&bytes[1..]);
    pairs.fold(false, |found, (&a, &b)| found | (a == first) & (b == second))
}

fn normalize(entry: &str) -> Result<String, EntryError> {
    if entry.len() > MAX_BYTES {
        return Err(EntryError::TooLong { max_bytes: MAX_BYTES });
    }
    // The URL parser would drop tabs and line breaks without a word.
    if entry.contains(|character| character == '\t' || text::is_control(character)) {
        return Err(EntryError::ControlCharacter);
    }
    let entry = refang_url(entry);
    let url = parse_absolute(&entry);
    if url.as_ref().is_some_and(|url| !url.username().is_empty() || url.password().is_some()) {
        return Err(EntryError::UrlCredentials);
    }
    if !entry.contains("//") && entry.contains('/') && address::parse_networks(&entry).is_ok() {
        return Err(EntryError::OtherKind { kind: Kind::Cidr });
    }
    let extension =
        entry.rsplit_once('.').filter(|_| !entry.contains('/')).map(|(_, extension)| extension);
    if extension.is_some_and(|extension| {
        FILE_EXTENSIONS.split(' ').any(|known| known.eq_ignore_ascii_case(extension))
    }) {
        return Err(EntryError::FileName);
    }
    let url = url.and_then(with_canonical_host);
    let mut url = String::from(url.ok_or(EntryError::Malformed { kind: Kind::Url })?);
    upper_case_escapes(&mut url);
    if url.len() > MAX_BYTES { Err(EntryError::TooLong { max_bytes: MAX_BYTES }) } else { Ok(url) }
}

/// After the host, only `[.]` and the markers that the host uses count: `/Foo_(dot)` is a path.
fn refang_url(entry: &str) -> String {
    let host_start =
        entry.find('/').filter(|&at| entry[at..].starts_with("//")).map_or(0, |at| at + 2);
    let host_end =
        entry[host_start..].find(['/', '?', '#']).map_or(entry.len(), |at| host_start + at);
    let (origin, path) = entry.split_at(host_end);
    let used_markers = std::cell::LazyCell::new(|| {
        let origin = origin.to_ascii_lowercase();
        DEFANG_MARKERS.map(|(marker, _)| origin.contains(marker).then_some(marker))
    });
    let path =
        replace_markers(path, |marker| marker == "[.]" || used_markers.contains(&Some(marker)));
    [refang(origin), path].concat()
}

/// Parses a URL whose scheme may be defanged, or left out for `http`.
fn parse_absolute(entry: &str) -> Option<Url> {
    for (defanged, scheme) in DEFANGED_SCHEMES {
        if let Some(rest) = strip_prefix_any_case(entry, defanged) {
            return Url::parse(&[scheme, rest].concat()).ok();
        }
    }
    let (before_path, path) = entry.split_at(entry.find('/').unwrap_or(entry.len()));
    if before_path.ends_with(':') && path.starts_with("//") {
        Url::parse(entry).ok()
    } else if before_path.contains('@') || before_path.is_empty() {
        None
    } else {
        Url::parse(&["http://", entry].concat()).ok().filter(|url| {
            // `1.5` and `2024` are addresses to a browser, but no URLs in a list.
            !matches!(url.host(), Some(Host::Ipv4(_))) || before_path.matches('.').count() >= 3
        })
    }
}

fn with_canonical_host(mut url: Url) -> Option<Url> {
    if let Host::Domain(name) = url.host()?
        && !domain::is_canonical(name.as_bytes())
        && address::parse_dotted_quad(name.as_bytes()).is_none()
    {
        let name = domain::normalize(name)?;
        url.set_host(Some(&name)).ok()?;
    }
    Some(url)
}

fn upper_case_escapes(url: &mut str) {
    let mut from = 0;
    while let Some(found) = url[from..].find('%') {
        from += found + 1;
        if let Some(digits) = url.get_mut(from..from + 2)
            && digits.bytes().all(|byte| byte.is_ascii_hexdigit())
        {
            digits.make_ascii_uppercase();
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const HOST: &str =
        r"((a|xn--|0x1|1|09|255|256|-|_)\.?){1,5}|(0|01|9|255|256)(\.(0|1|00|25)){2,4}";
    const PORT: &str = "|||:|:0|:80|:443|:080|:8080|:65535|:65536|:\\+1";
    const PATH: &str = r"(/|/|a|\.|\?|%2E|%2e|%2F|%2f|%|\(dot|[ -~]){0,6}";

    #[test]
    fn usual_addresses_are_plain() {
        assert!(is_plain(b"https://a-1.example/Path/x_y.php?q=%2F&r=1"));
        assert!(is_plain(b"http://192.0.2.1:8080/bin.sh"));
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 20_000,
            rng_seed: RngSeed::Fixed(1),
            ..ProptestConfig::default()
        })]

        #[test]
        fn the_parser_leaves_a_plain_address_alone(s in "s?", host in HOST, port in PORT, path in PATH) {
            for url in [format!("http{s}://{host}{port}/"), format!("http{s}://a.example/{path}")] {
                prop_assert!(!is_plain(url.as_bytes()) || is_fixed_point(&url), "{}", url);
            }
        }
    }
}
