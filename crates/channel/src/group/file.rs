//! The group file, which lists each member's name and public key.

use std::path::{Path, PathBuf};
use std::str::FromStr;

use serde::Deserialize;
use toml::Spanned;
use unicode_normalization::UnicodeNormalization;

use crate::error::OsError;
use crate::identity::{KeyError, PublicKey};
use crate::relay::MAX_MEMBERS;
use crate::text_file::read_text_file;

const MAX_FILE_BYTES: usize = 256 << 10;
const MAX_NAME_CHARS: usize = 64;
/// No TOML message needs to quote a longer word, and a key that is pasted in the wrong place is one.
const MAX_QUOTED_WORD_BYTES: usize = 40;

/// The members of a group, in ascending order of public key.
///
/// Two files are equal if they have the same names and keys, whatever their order and comments.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GroupFile {
    names: Vec<String>,
    public_keys: Vec<PublicKey>,
}

/// Why a group file cannot be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "{}{}: {problem}",
    path.as_ref().map_or("the group".into(), |path| path.display().to_string()),
    line_number.map(|number| format!(", line {number}")).unwrap_or_default()
)]
#[non_exhaustive]
pub struct GroupFileError {
    /// The file, if the text was read from one.
    pub path: Option<PathBuf>,
    /// The line of the problem, counted from 1.
    pub line_number: Option<usize>,
    /// What is wrong.
    pub problem: GroupFileProblem,
}

/// What is wrong with a group file. The messages never quote a key.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each variant's message documents its fields")]
pub enum GroupFileProblem {
    #[error("cannot read the group file: {cause}")]
    Unreadable { cause: OsError },
    #[error("the file is larger than {max_bytes} bytes, so it is not a group file")]
    TooLarge { max_bytes: usize },
    #[error("the text is not valid UTF-8; save the file as UTF-8")]
    InvalidEncoding,
    #[error("TOML does not allow {character:?} here; use straight quotes (\")")]
    TypographicCharacter { character: char },
    #[error(
        "{message}; each member is three lines: [[member]], name = \"north\" and \
         public_key = \"veilset-public-1-...\""
    )]
    Syntax { message: String },
    #[error("a name must have 1 to {MAX_NAME_CHARS} characters, none of them a control character")]
    InvalidName,
    #[error("invalid public_key of member {name}: {cause}")]
    InvalidKey { name: String, cause: KeyError },
    #[error("the name {name} appears twice")]
    DuplicateName { name: String },
    #[error("members {first_name} and {second_name} have the same public_key")]
    DuplicateKey { first_name: String, second_name: String },
    #[error("a group has 2 to {MAX_MEMBERS} [[member]] entries, but this one has {member_count}")]
    InvalidMemberCount { member_count: usize },
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Document {
    #[serde(default, alias = "members")]
    member: Vec<Entry>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    name: Spanned<String>,
    #[serde(alias = "public-key")]
    public_key: Spanned<String>,
}

impl GroupFile {
    /// Creates a group from its members' names and keys, in any order.
    pub fn new(
        members: impl IntoIterator<Item = (String, PublicKey)>,
    ) -> Result<Self, GroupFileError> {
        let mut group = Self::create_empty();
        for (name, public_key) in members {
            group.insert_member(validate_name(&name)?, public_key)?;
        }
        Ok(group.validate_member_count()?)
    }

    /// Reads a group file in UTF-8, or in UTF-16 with a byte order mark.
    pub fn read_file(path: impl AsRef<Path>) -> Result<Self, GroupFileError> {
        let path = path.as_ref();
        let result = match read_text_file(path, MAX_FILE_BYTES) {
            Ok(Some(text)) => text.parse(),
            Ok(None) => Err(GroupFileProblem::TooLarge { max_bytes: MAX_FILE_BYTES }.into()),
            Err(error) => Err(GroupFileProblem::Unreadable { cause: error.into() }.into()),
        };
        result.map_err(|error| GroupFileError { path: Some(path.into()), ..error })
    }

    /// The members' names, in the order of [`public_keys`](Self::public_keys).
    pub fn names(&self) -> &[String] {
        &self.names
    }

    /// The members' keys, in ascending order.
    pub fn public_keys(&self) -> &[PublicKey] {
        &self.public_keys
    }

    fn create_empty() -> Self {
        Self { names: Vec::new(), public_keys: Vec::new() }
    }

    fn insert_member(
        &mut self,
        name: String,
        public_key: PublicKey,
    ) -> Result<(), GroupFileProblem> {
        if self.names.contains(&name) {
            return Err(GroupFileProblem::DuplicateName { name });
        }
        match self.public_keys.binary_search(&public_key) {
            Ok(index) => {
                let first_name = self.names[index].clone();
                Err(GroupFileProblem::DuplicateKey { first_name, second_name: name })
            }
            Err(index) => {
                self.names.insert(index, name);
                self.public_keys.insert(index, public_key);
                Ok(())
            }
        }
    }

    fn validate_member_count(self) -> Result<Self, GroupFileProblem> {
        match self.names.len() {
            2..=MAX_MEMBERS => Ok(self),
            member_count => Err(GroupFileProblem::InvalidMemberCount { member_count }),
        }
    }
}

impl FromStr for GroupFile {
    type Err = GroupFileError;

    fn from_str(text: &str) -> Result<Self, GroupFileError> {
        // TOML allows neither a bare CR nor the no-break spaces of pasted text.
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        let text = &text.replace(|c: char| c.is_whitespace() && !c.is_ascii(), " ");
        let locate = |offset: usize, problem: GroupFileProblem| {
            let line_number = text.bytes().take(offset).filter(|&byte| byte == b'\n').count() + 1;
            GroupFileError { line_number: Some(line_number), ..problem.into() }
        };
        let document: Document = toml::from_str(text).map_err(|error| {
            let offset = error.span().unwrap_or_default().start;
            locate(offset, explain_syntax_error(text, offset, error.message()))
        })?;
        let mut group = Self::create_empty();
        for Entry { name, public_key } in document.member {
            let (name_offset, key_offset) = (name.span().start, public_key.span().start);
            let name =
                validate_name(name.as_ref()).map_err(|problem| locate(name_offset, problem))?;
            let public_key = public_key.as_ref().parse().map_err(|cause| {
                locate(key_offset, GroupFileProblem::InvalidKey { name: name.clone(), cause })
            })?;
            group
                .insert_member(name, public_key)
                .map_err(|problem| locate(name_offset, problem))?;
        }
        Ok(group.validate_member_count()?)
    }
}

impl From<GroupFileProblem> for GroupFileError {
    fn from(problem: GroupFileProblem) -> Self {
        Self { path: None, line_number: None, problem }
    }
}

/// Returns `name` trimmed and in NFC, if it is safe to print in a terminal.
fn validate_name(name: &str) -> Result<String, GroupFileProblem> {
    let name = String::from_iter(name.trim().nfc());
    // These break a line or reorder the text around them.
    let is_unsafe =
        |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    if name.contains(char::REPLACEMENT_CHARACTER) {
        Err(GroupFileProblem::InvalidEncoding)
    } else if !(1..=MAX_NAME_CHARS).contains(&name.chars().count()) || name.contains(is_unsafe) {
        Err(GroupFileProblem::InvalidName)
    } else {
        Ok(name)
    }
}

fn explain_syntax_error(text: &str, offset: usize, message: &str) -> GroupFileProblem {
    let line_start =
        text.get(..offset).and_then(|before| before.rfind('\n')).map_or(0, |index| index + 1);
    let line = text[line_start..].split(['\n', '#']).next().unwrap_or_default();
    let is_typographic = |c: char| "“”„‘’«»".contains(c);
    if line.contains([char::REPLACEMENT_CHARACTER, '\0']) {
        return GroupFileProblem::InvalidEncoding;
    } else if let Some(character) = line.chars().find(|&c| is_typographic(c)) {
        return GroupFileProblem::TypographicCharacter { character };
    }
    let words = message.split(|c: char| c.is_whitespace() || c.is_control());
    let words = words.map(|word| if word.len() > MAX_QUOTED_WORD_BYTES { "..." } else { word });
    GroupFileProblem::Syntax { message: Vec::from_iter(words).join(" ") }
}
