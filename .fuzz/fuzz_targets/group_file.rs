//! Any text gives a valid group or an error that is safe to print, and likewise for keys.
#![no_main]

use std::sync::LazyLock;

use veilset::channel::group::GroupFile;
use veilset::channel::{Identity, PublicKey};

static KEYS: LazyLock<[String; 3]> =
    LazyLock::new(|| [(); _].map(|()| Identity::generate().unwrap().public_key().to_string()));

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(key) = text.parse::<PublicKey>() {
        assert_eq!(key.to_string().parse(), Ok(key));
    }
    // The fuzzer cannot find a valid checksum, so three characters each stand for an entry.
    let text = ['\u{1}', '\u{2}', '\u{3}'].iter().zip(&*KEYS).fold(
        text.to_owned(),
        |text, (&marker, key)| {
            text.replacen(marker, &format!("\n[[member]]\npublic_key = \"{key}\"\nname = "), 2)
        },
    );
    match text.parse::<GroupFile>() {
        Ok(file) => {
            assert!(!file.names().concat().contains(char::is_control));
            let members = file.names().iter().cloned().zip(file.public_keys().iter().copied());
            assert_eq!(GroupFile::new(members.rev()).as_ref(), Ok(&file));
        }
        Err(error) => assert!(!error.to_string().contains(char::is_control)),
    }
});
