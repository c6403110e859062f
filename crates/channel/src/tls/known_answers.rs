//! Pins the key file formats, and every value that connection setup derives from a key.

use std::fs;

use super::config::APPLICATION_PROTOCOL;
use super::credentials::{derive_client_key, derive_relay_key, derive_server_key};
use super::server_name::ServerNameKey;
use crate::identity::Identity;
use crate::secret::Secret;

fn get_expected(name: &str) -> &'static str {
    let mut rows = include_str!("../../tests/data/known_answers.tsv").lines();
    rows.find_map(|row| row.strip_prefix(name)?.strip_prefix('\t')).unwrap()
}

fn parse_secret() -> Secret {
    get_expected("secret_file").parse().unwrap()
}

#[test]
fn version_1_secret_file_is_read_and_written_unchanged() {
    let directory = tempfile::tempdir().unwrap();
    let (stored_path, copy_path) = (directory.path().join("a"), directory.path().join("b"));
    let contents = format!("{}\n", get_expected("secret_file"));
    fs::write(&stored_path, &contents).unwrap();
    Secret::read_file(stored_path).unwrap().create_file(&copy_path).unwrap();
    assert_eq!(fs::read_to_string(copy_path).unwrap(), contents);
}

#[test]
fn secret_fingerprint_is_unchanged() {
    assert_eq!(parse_secret().fingerprint(), get_expected("secret_fingerprint"));
}

#[test]
fn tls_keys_are_unchanged() {
    for (key, name) in [
        (derive_client_key(&parse_secret()), "tls_client_public_key"),
        (derive_server_key(&parse_secret()), "tls_server_public_key"),
        (derive_relay_key(&parse_secret()), "relay_public_key"),
    ] {
        assert_eq!(base16ct::lower::encode_string(&key.cert[0]), get_expected(name));
    }
}

#[test]
fn tls_server_name_and_application_protocol_are_unchanged() {
    let nonce = std::array::from_fn(|index| index as u8);
    let name = ServerNameKey::new(&parse_secret()).format_name(nonce);
    assert_eq!(name.to_str(), get_expected("tls_server_name"));
    assert_eq!(APPLICATION_PROTOCOL, get_expected("tls_application_protocol").as_bytes());
}

#[test]
fn version_1_identity_and_its_public_key_are_unchanged() {
    let identity: Identity = get_expected("identity_file").parse().unwrap();
    assert_eq!(*identity.expose_text(), get_expected("identity_file"));
    assert_eq!(identity.public_key().to_string(), get_expected("identity_public_key"));
    assert_eq!(get_expected("identity_public_key").parse(), Ok(identity.public_key()));
}
