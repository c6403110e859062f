//! The parts of a report that say who ran, on which files, and with what result.

use serde::{Deserialize, Serialize};

/// The credential that the other parties have proved.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum PeerIdentity {
    /// The fingerprint of the shared secret, which is the same at both parties.
    SecretFingerprint(String),
    /// The name on the peer's certificate.
    CertificateName(String),
    /// The names of the other members that took part, as in the group file.
    MemberNames(Vec<String>),
}

/// One file that was read. Each of its lines is in exactly one of the counts after `lines`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct InputReport {
    /// The file's name.
    pub file: String,
    /// The format in which it was read.
    pub format: String,
    /// The SHA-256 of its bytes, in hexadecimal. Rows in memory have none.
    pub sha256: Option<String>,
    /// The number of its lines, rows or records.
    pub lines: u64,
    /// Lines that added an item.
    pub accepted: u64,
    /// Lines whose items had occurred before.
    pub repeated: u64,
    /// Comments and blank lines.
    pub comments: u64,
    /// Header and title rows.
    pub headers: u64,
    /// Rows that a filter excluded.
    pub filtered: u64,
    /// Rows whose key is empty.
    pub empty_keys: u64,
    /// Entries of other kinds, exceptions and revoked indicators.
    pub ignored: u64,
    /// Bad lines.
    pub bad: u64,
}

/// One result that was written.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct OutputReport {
    /// The file's name.
    pub file: String,
    /// The SHA-256 of its bytes, in hexadecimal.
    pub sha256: Option<String>,
    /// The number of its rows, without a header.
    pub rows: u64,
}

#[cfg(feature = "files")]
mod files {
    use veilset_lists::{ReadStatistics, WriteStatistics};

    use super::{InputReport, OutputReport};

    fn format_digest(digest: Option<[u8; 32]>) -> Option<String> {
        digest.map(|digest| base16ct::lower::encode_string(&digest))
    }

    impl From<&ReadStatistics> for InputReport {
        fn from(statistics: &ReadStatistics) -> Self {
            Self {
                file: statistics.file.clone(),
                format: statistics.format.to_owned(),
                sha256: format_digest(statistics.sha256),
                lines: statistics.line_count(),
                accepted: statistics.accepted_count,
                repeated: statistics.duplicate_count,
                comments: statistics.comment_count,
                headers: statistics.header_count,
                filtered: statistics.filtered_count,
                empty_keys: statistics.empty_key_count,
                ignored: statistics.ignored_count,
                bad: statistics.bad_count,
            }
        }
    }

    impl OutputReport {
        /// The record of a write to the output `name`, or to the file that replaced it.
        pub fn new(name: &str, statistics: &WriteStatistics) -> Self {
            let created_name =
                statistics.created_path.as_ref().map(|path| path.display().to_string());
            Self {
                file: created_name.unwrap_or_else(|| name.to_owned()),
                sha256: format_digest(statistics.sha256),
                rows: statistics.row_count,
            }
        }
    }
}
