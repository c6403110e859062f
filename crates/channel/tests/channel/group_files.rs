//! Identity files and group files, as people type and save them.

use std::fs;

use veilset_channel::group::{GroupConfig, GroupFile};
use veilset_channel::{ConfigError, Identity, IdentityError, KeyError};

use crate::support::assert_fails;

fn generate_keys<const N: usize>() -> [String; N] {
    [(); N].map(|()| Identity::generate().unwrap().public_key().to_string())
}

fn format_entry(name: &str, key: &str) -> String {
    format!("[[member]]\nname = \"{name}\"\npublic_key = \"{key}\"\n")
}

fn read_group_file(contents: impl AsRef<[u8]>) -> Result<GroupFile, String> {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, contents).unwrap();
    GroupFile::read_file(&file).map_err(|error| error.to_string())
}

#[test]
fn identity_file_is_private_never_overwritten_and_never_echoed() {
    let directory = tempfile::tempdir().unwrap();
    let (path, identity) = (directory.path().join("north.key"), Identity::generate().unwrap());
    identity.create_file(&path).unwrap();
    #[cfg(unix)]
    assert_eq!(std::os::unix::fs::MetadataExt::mode(&fs::metadata(&path).unwrap()) & 0o777, 0o600);
    assert_fails!(
        Identity::generate().unwrap().create_file(&path),
        IdentityError::FileExists { .. }
    );
    assert_eq!(Identity::read_file(&path).unwrap().public_key(), identity.public_key());
    assert_eq!(format!("{identity:?}"), "Identity(..)");
    assert_fails!(Identity::read_file(&*identity.expose_text()), IdentityError::TextAsPath);
    let public_text = identity.public_key().to_string();
    assert_fails!(public_text.parse::<Identity>(), KeyError::UnexpectedPublicKey);
}

#[test]
fn order_comments_and_encoding_do_not_matter() {
    let [north, south] = generate_keys();
    let clean = format_entry("north", &north) + &format_entry("Süd e.V.", &south);
    let expected = read_group_file(&clean).unwrap();
    assert_eq!(expected.public_keys().len(), 2);
    let variants = [
        format_entry("Süd e.V.", &south) + &format_entry("north", &north),
        format!("\u{feff}# Our group\n\n{}", clean.trim_end()).replace('\n', "\r\n"),
        clean.replace('"', "'").replace('\n', " # note\n\t"),
        clean.replace("= \"", "=\" ").replace("\"\n", "\u{a0}\"\n"),
        clean.replace(&north[17..], &north[17..].to_uppercase()),
        clean.replace('\n', "\r").replace(" = ", "\u{a0}= "),
        clean.replace('ü', "u\u{308}"),
        clean.replace("[[member]]", "[[members]]").replace("public_key", "public-key"),
    ];
    for text in variants {
        assert_eq!(read_group_file(&text).as_ref(), Ok(&expected), "{text}");
    }
    let utf16 =
        Vec::from_iter(format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes));
    assert_eq!(read_group_file(utf16).as_ref(), Ok(&expected));
    assert_eq!(read_group_file([b"# Z\xfcrich\n", clean.as_bytes()].concat()), Ok(expected));
}

#[test]
fn mistakes_are_reported_with_their_line_and_cause() {
    let [north, south] = generate_keys();
    let private_key = Identity::generate().unwrap().expose_text();
    let first = format_entry("north", &north);
    let cases = [
        (
            format_entry("south", &south[..80]),
            "line 6: invalid public_key of member south: the key is mistyped",
        ),
        (
            format_entry("south", &private_key),
            "line 6: invalid public_key of member south: this is a private key",
        ),
        (format_entry(&private_key, &south), "line 5: a name must have"),
        (format!("[[member]]\n{} = 1\n", *private_key), "line 5: unknown field"),
        (format_entry("south", "ssh-ed25519 AAAA"), "does not start with `veilset-public-`"),
        (format_entry("north", &south), "line 5: the name north appears twice"),
        (format_entry("south", &north), "north and south have the same public_key"),
        (format_entry("a\\u001b[2J", &south), "line 5: a name must have"),
        (format_entry("a\u{202e}b", &south), "line 5: a name must have"),
        (format_entry("", &south), "line 5: a name must have"),
        (format_entry("south", &south).replace('"', "“"), "line 5: TOML does not allow '“'"),
        (format_entry("south", &south).replace('"', ""), "line 5: string values must be quoted"),
        (format_entry("south", &south).replace("[[member]]\n", ""), "line 4: duplicate key"),
        (format_entry("south", &south).replace("[[member]]", "[[membr]]"), "unknown field `membr`"),
        ("[[member]]\nname = \"south\"\n".into(), "missing field `public_key`"),
        (String::new(), "2 to 32 [[member]] entries, but this one has 1"),
        (
            String::from_iter(generate_keys::<32>().map(|key| format_entry(&key[17..40], &key))),
            "has 33",
        ),
        ("#".repeat(300_000), "larger than"),
    ];
    for (text, expected) in cases {
        let message = read_group_file(first.clone() + &text).unwrap_err();
        assert!(message.contains(expected) && !message.contains(&private_key[30..50]), "{message}");
    }
    let latin1 = [first.as_bytes(), b"[[member]]\nname = \"S\xfcd\"\npublic_key = \"\""].concat();
    assert!(read_group_file(latin1).unwrap_err().contains("line 5: the text is not valid UTF-8"));
}

#[test]
fn identity_must_be_a_member_and_min_members_in_range() {
    let [north, south, other] = [(); 3].map(|()| Identity::generate().unwrap());
    let members = [("north".into(), north.public_key()), ("south".into(), south.public_key())];
    let file = GroupFile::new(members).unwrap();
    assert_fails!(GroupConfig::new(file.clone(), other, None), ConfigError::NotAMember { .. });
    for min_members in [1, 3] {
        let result = GroupConfig::new(file.clone(), north.clone(), Some(min_members));
        assert_fails!(result, ConfigError::InvalidMinMembers { .. }, "from 2 to 2");
    }
    assert_eq!(GroupConfig::new(file, south, None).unwrap().own_name(), "south");
}
