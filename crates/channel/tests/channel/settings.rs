//! Secrets, bandwidths and link profiles as text.

use std::fs;
use std::time::Duration;

use veilset_channel::{Bandwidth, LinkProfile, Secret, SecretError};

use crate::support::assert_fails;

/// The key 0, 1, ..., 31, with the checksum from Python's `hmac`.
const SECRET_TEXT: &str =
    "veilset-secret-1-000102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d1e1fff665c6a";

#[test]
fn secret_parses_with_bom_whitespace_and_upper_case() {
    let upper_case = format!("{}{}", &SECRET_TEXT[..17], SECRET_TEXT[17..].to_uppercase());
    for text in [
        SECRET_TEXT.into(),
        format!("\u{feff}{SECRET_TEXT}\r\n"),
        format!("\n {SECRET_TEXT}\t\n"),
        upper_case,
    ] {
        assert_eq!(*text.parse::<Secret>().unwrap().expose_text(), SECRET_TEXT);
    }
    assert_eq!(format!("{:?}", SECRET_TEXT.parse::<Secret>().unwrap()), "Secret(..)");
}

#[test]
fn mistyped_secret_is_distinguished_from_other_text() {
    for index in 17..SECRET_TEXT.len() {
        let (before, after) = (&SECRET_TEXT[..index], &SECRET_TEXT[index + 1..]);
        let other_digit = if SECRET_TEXT[index..].starts_with('0') { "1" } else { "0" };
        for replacement in [other_digit, "", "é", "000"] {
            assert_fails!(
                [before, replacement, after].concat().parse::<Secret>(),
                SecretError::Damaged
            );
        }
        assert_fails!(before.parse::<Secret>(), SecretError::Damaged);
    }
    for text in ["", "hunter2", "192.0.2.1\n192.0.2.2\n"] {
        assert_fails!(text.parse::<Secret>(), SecretError::NotASecret);
    }
    assert_fails!(SECRET_TEXT.replace("-1-", "-2-").parse::<Secret>(), SecretError::UnknownVersion);
}

#[test]
fn a_secret_file_is_private_and_never_overwritten() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("pair.secret");
    assert_fails!(Secret::read_file(&path), SecretError::Io(_));
    let (secret, another) = (Secret::generate().unwrap(), Secret::generate().unwrap());
    assert_ne!(secret.expose_text(), another.expose_text());
    secret.create_file(&path).unwrap();
    assert_fails!(another.create_file(&path), SecretError::Exists);
    assert_eq!(Secret::read_file(&path).unwrap().expose_text(), secret.expose_text());
    #[cfg(unix)]
    assert_eq!(std::os::unix::fs::MetadataExt::mode(&fs::metadata(&path).unwrap()) & 0o777, 0o600);
    // As Windows PowerShell saves it.
    let text = format!("\u{feff}{}\r\n", *secret.expose_text());
    fs::write(&path, Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes))).unwrap();
    assert_eq!(Secret::read_file(&path).unwrap().expose_text(), secret.expose_text());
    fs::write(&path, [0xff; 10_000]).unwrap();
    assert_fails!(Secret::read_file(&path), SecretError::NotASecret);
}

#[test]
fn bandwidths_parse_and_format() {
    let rates =
        [("500kbit", 500_000), ("100mbit", 100_000_000), ("2.5gbit", 2_500_000_000), ("1bit", 1)];
    for (text, bits) in rates {
        let bandwidth: Bandwidth = text.parse().unwrap();
        assert_eq!((bandwidth.bits_per_second(), bandwidth.to_string()), (bits, text.into()));
    }
    assert_eq!(" 1000 Mbit".parse::<Bandwidth>().unwrap().to_string(), "1gbit");
    for text in ["", "100", "100mb", "0mbit", "-1mbit", "nanbit", "infgbit", "1e30gbit", "0.1bit"] {
        assert!(text.parse::<Bandwidth>().is_err(), "{text}");
    }
}

#[test]
fn link_profiles_parse_and_format() {
    let link: LinkProfile = "100mbit, 0.08s".parse().unwrap();
    assert_eq!(link.to_string(), "100mbit,80ms");
    assert_eq!("1gbit".parse::<LinkProfile>().unwrap().round_trip, Duration::ZERO);
    for text in ["80ms", "80ms,1gbit", "1gbit,80", "1gbit,-1ms", "1gbit,11s", "1gbit,"] {
        assert!(text.parse::<LinkProfile>().is_err(), "{text}");
    }
}
