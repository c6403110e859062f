//! Why an output was rejected or could not be written.

use std::io;
use std::path::PathBuf;

use super::encoder::ResultShape;
use super::formats::OutputFormat;
use super::terminal::escape_for_terminal;
use crate::OptionFormatter;
use crate::message::impl_error;

/// Why an output was rejected or could not be written.
#[derive(Debug)]
#[non_exhaustive]
pub enum WriteError {
    /// The system reported an error, or the result exceeds a limit of the format.
    Io {
        /// The output's name.
        file: String,
        /// The cause.
        error: io::Error,
        /// Where the whole result was saved instead.
        saved_path: Option<PathBuf>,
    },
    /// The file's extension names a format that cannot be written.
    UnsupportedExtension {
        /// The output's name.
        file: String,
    },
    /// The format cannot hold this result.
    UnsupportedShape {
        /// The format.
        format: OutputFormat,
        /// The result.
        shape: ResultShape,
    },
    /// The format cannot say that a domain covers the names under it.
    UnsupportedSubdomains {
        /// The format.
        format: OutputFormat,
    },
    /// The name ends in `.gz`, and the format is compressed already.
    AlreadyCompressed {
        /// The format.
        format: OutputFormat,
    },
    /// The format is binary, and the output is a terminal.
    BinaryToTerminal {
        /// The format.
        format: OutputFormat,
    },
    /// The result would go to standard output, which is closed.
    StdoutClosed,
}

impl WriteError {
    /// The message, with options spelled by `format_option`.
    pub fn format_message(&self, format_option: OptionFormatter) -> String {
        let (output, output_format) =
            (format_option("output", None), format_option("output_format", None));
        match self {
            Self::Io { file, error, saved_path: None } => format!("cannot write {file}: {error}"),
            Self::Io { file, error, saved_path: Some(path) } => format!(
                "cannot write {file}: {error}; the complete result is saved in {}",
                escape_for_terminal(&path.to_string_lossy())
            ),
            Self::UnsupportedExtension { file } => format!(
                "the extension of {file} names a format that cannot be written; \
                 change it, or pass {output_format}"
            ),
            Self::UnsupportedShape { format, shape } => {
                let content = match shape {
                    ResultShape::Items(schema) if schema.columns > 1 => "compound keys".into(),
                    ResultShape::Items(schema) => {
                        format!("items of {}", format_option("kind", Some(schema.kind.name())))
                    }
                    ResultShape::CountedItems => "items with counts".into(),
                    ResultShape::Identifiers => "identifiers".into(),
                    ResultShape::Totals => "a count or sum".into(),
                    ResultShape::Shares => "shares".into(),
                };
                let suitable = OutputFormat::all().filter(|format| format.can_hold(*shape));
                let names = Vec::from_iter(suitable.map(OutputFormat::name)).join(", ");
                format!("output format {format} cannot hold {content}; use one of {names}")
            }
            Self::UnsupportedSubdomains { format } => format!(
                "output format {format} cannot cover the names under a domain, which {} requires",
                format_option("subdomains", None)
            ),
            Self::AlreadyCompressed { format } => {
                format!("output format {format} is compressed already; remove .gz from {output}")
            }
            Self::BinaryToTerminal { format } => {
                format!("output format {format} is binary; pass {output} or redirect the output")
            }
            Self::StdoutClosed => format!(
                "standard output is closed or discarded, so the result would be lost; \
                 pass {output} with a file name, or {} to discard the result",
                format_option("output", Some("/dev/null"))
            ),
        }
    }
}

impl_error!(WriteError);
