//! Tunnels through an HTTP proxy (RFC 9110, section 9.3.6).

use std::fmt;
use std::io::{self, Read, Write};
use std::net::{IpAddr, TcpStream};
use std::str::FromStr;

use base64::prelude::{BASE64_STANDARD, Engine};
use ipnet::IpNet;
use percent_encoding::percent_decode_str;
use zeroize::Zeroizing;

use super::address::validate_address;
use crate::error::{ConfigError, Error, ProxyFailure, Result};

/// The limit on all response heads of one request, including interim responses.
const MAX_RESPONSE_BYTES: usize = 16 << 10;
const MAX_HEADER_COUNT: usize = 128;

/// An HTTP proxy that allows `CONNECT`, written `http://host:3128` or `host:3128`, optionally with
/// `user:password@` before the host.
///
/// TLS runs end to end through it, and the proxy resolves the peer's name. Neither errors nor
/// `Debug` output contain the login.
#[derive(Clone, PartialEq, Eq)]
pub struct Proxy {
    address: String,
    /// `user:password` in Base64 (RFC 7617).
    login: Option<Zeroizing<String>>,
}

impl Proxy {
    /// Returns the proxy in `https_proxy` or `HTTPS_PROXY`, unless `target` is a loopback address
    /// or matches `no_proxy` or `NO_PROXY`.
    pub fn from_environment(target: &str) -> Result<Option<Self>, ConfigError> {
        Self::from_variables(target, |name| std::env::var(name).ok())
    }

    fn from_variables(
        target: &str,
        get_variable: impl Fn(&str) -> Option<String>,
    ) -> Result<Option<Self>, ConfigError> {
        let find_variable = |names: [&'static str; 2]| {
            let mut values = names.into_iter().filter_map(|name| Some((name, get_variable(name)?)));
            values.find(|(_, value)| !value.trim().is_empty())
        };
        let exclusions = find_variable(["no_proxy", "NO_PROXY"]).unwrap_or_default().1;
        find_variable(["https_proxy", "HTTPS_PROXY"])
            .filter(|_| !is_excluded(target, &exclusions))
            .map(|(name, value)| {
                let proxy = Zeroizing::new(value).parse();
                proxy.map_err(|_| ConfigError::InvalidProxy { variable: Some(name) })
            })
            .transpose()
    }

    pub(super) fn address(&self) -> &str {
        &self.address
    }

    /// Asks the proxy at the other end of `socket` to connect it to `target`.
    pub(super) fn open_tunnel(&self, mut socket: &TcpStream, target: &str) -> Result<()> {
        let authorization = match &self.login {
            Some(login) => ["Proxy-Authorization: Basic ", login, "\r\n"],
            None => [""; 3],
        };
        let start = format!("CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n");
        let request = Zeroizing::new([&[&*start][..], &authorization, &["\r\n"]].concat().concat());
        let status = socket.write_all(request.as_bytes()).and_then(|()| read_final_status(socket));
        let target = target.into();
        let failure = match status {
            Ok(Some(200..300)) => return Ok(()),
            Ok(Some(407)) if self.login.is_some() => ProxyFailure::LoginRejected,
            Ok(Some(407)) => ProxyFailure::LoginRequired,
            Ok(Some(status @ (408 | 429 | 500 | 502..=504))) => {
                ProxyFailure::Unavailable { target, status }
            }
            Ok(Some(status)) => ProxyFailure::Rejected { target, status },
            Ok(None) => ProxyFailure::InvalidResponse,
            Err(error) => ProxyFailure::NoResponse { cause: error.into() },
        };
        Err(Error::Proxy { proxy_address: self.address.clone(), failure })
    }
}

/// Reads response heads up to the first that is not interim (1xx), and no byte after it. Returns
/// its status, or `None` if the response is not HTTP.
fn read_final_status(mut socket: &TcpStream) -> io::Result<Option<u16>> {
    let mut head = Vec::new();
    for _ in 0..MAX_RESPONSE_BYTES {
        let mut byte = [0];
        socket.read_exact(&mut byte)?;
        head.extend(byte);
        // The first byte is parsed too, so that a binary protocol is rejected immediately.
        if byte != *b"\n" && head.len() > 1 {
            continue;
        }
        let mut headers = [httparse::EMPTY_HEADER; MAX_HEADER_COUNT];
        let mut response = httparse::Response::new(&mut headers);
        match (response.parse(&head), response.code) {
            (Ok(httparse::Status::Partial), _) => {}
            (Ok(_), Some(100..200)) => head.clear(),
            (Ok(_), status) => return Ok(status),
            (Err(_), _) => break,
        }
    }
    Ok(None)
}

/// Whether `target` is reached directly: it is local, or it matches an entry of `exclusions`.
///
/// An entry is `*`, a domain (with its subdomains), an IP address or a network, optionally with
/// a port.
fn is_excluded(target: &str, exclusions: &str) -> bool {
    let normalize = |host: &str| host.trim_matches(['[', ']', '.']).to_ascii_lowercase();
    let (host, port) = target.rsplit_once(':').unwrap_or((target, ""));
    let host = normalize(host);
    let ip_address = host.parse::<IpAddr>().ok().map(|address| address.to_canonical());
    let matches_entry = |entry: &str| {
        let without_port = entry.strip_suffix(port).and_then(|rest| rest.strip_suffix(':'));
        let pattern = normalize(without_port.unwrap_or(entry).trim_start_matches('*'));
        match ip_address {
            Some(address) => {
                pattern.parse() == Ok(address)
                    || pattern.parse::<IpNet>().is_ok_and(|network| network.contains(&address))
            }
            None => host == pattern || host.ends_with(&format!(".{pattern}")),
        }
    };
    let mut entries = exclusions.split([',', ' ']).chain(["localhost"]);
    ip_address.is_some_and(|address| address.is_loopback() || address.is_unspecified())
        || entries.any(|entry| entry == "*" || matches_entry(entry))
}

impl FromStr for Proxy {
    type Err = ConfigError;

    fn from_str(text: &str) -> Result<Self, ConfigError> {
        let error = ConfigError::InvalidProxy { variable: None };
        let (authority, has_scheme) = match text.trim().split_once("://") {
            Some((scheme, authority)) if scheme.eq_ignore_ascii_case("http") => (authority, true),
            Some(_) => return Err(error),
            None => (text.trim(), false),
        };
        // Splitting at the last `@` admits passwords that are not percent-encoded.
        let (login, host) = authority.rsplit_once('@').unzip();
        let mut address = host.unwrap_or(authority).trim_end_matches('/').to_owned();
        if has_scheme && validate_address(&address).is_err() {
            address.push_str(":80");
        }
        validate_address(&address).map_err(|_| error)?;
        let login = login.map(|login| {
            let mut bytes = Zeroizing::new(Vec::with_capacity(login.len() + 1));
            bytes.extend(percent_decode_str(login).chain((!login.contains(':')).then_some(b':')));
            Zeroizing::new(BASE64_STANDARD.encode(&bytes))
        });
        Ok(Self { address, login })
    }
}

impl fmt::Debug for Proxy {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = formatter.debug_struct("Proxy");
        fields.field("address", &self.address).field("has_login", &self.login.is_some()).finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn select_proxy(
        target: &str,
        variables: &[(&str, &str)],
    ) -> Result<Option<String>, ConfigError> {
        let get_variable =
            |name: &str| Some(variables.iter().find(|pair| pair.0 == name)?.1.into());
        Ok(Proxy::from_variables(target, get_variable)?.map(|proxy| proxy.address))
    }

    #[test]
    fn lower_case_variable_takes_precedence_unless_empty() {
        let select = |lower_case| {
            select_proxy("a.example:1", &[("HTTPS_PROXY", "upper:1"), ("https_proxy", lower_case)])
        };
        assert_eq!(select("lower:1"), Ok(Some("lower:1".into())));
        assert_eq!(select(""), Ok(Some("upper:1".into())));
        let message = select("socks5://me:hunter2@lower:1").unwrap_err().to_string();
        assert!(message.starts_with("https_proxy is not") && !message.contains("hunter2"));
        assert_eq!(select_proxy("a.example:1", &[]), Ok(None));
    }

    #[test]
    fn no_proxy_matches_domains_addresses_networks_and_ports() {
        let is_direct = |target, no_proxy| {
            select_proxy(target, &[("HTTPS_PROXY", "proxy:1"), ("NO_PROXY", no_proxy)]) == Ok(None)
        };
        for no_proxy in ["*", "a.example", "x, .A.example", "*.a.example", "b.a.example:7000"] {
            assert!(is_direct("B.a.example.:7000", no_proxy), "{no_proxy}");
        }
        for no_proxy in ["", ",", "xample", "c.b.a.example", "b.a.example:700", "0.0.0.0/0"] {
            assert!(!is_direct("b.a.example:7000", no_proxy), "{no_proxy}");
        }
        assert!(is_direct("192.0.2.7:1", "192.0.2.0/24") && is_direct("192.0.2.7:1", "192.0.2.7"));
        assert!(!is_direct("192.0.2.7:1", "2.7,192.0.2.8/29,192.0.2.70"));
        assert!(is_direct("[2001:db8::1]:2", "2001:DB8:0::1"));
        for target in ["localhost:1", "127.0.0.2:1", "[::1]:1"] {
            assert!(is_direct(target, ""), "{target}");
        }
    }
}
