//! Unbound's `local-zone` and `local-data` statements.

use crate::files::builder::Builder;
use crate::files::error::ReadError;
use crate::files::line_error::LineError;
use crate::files::options::ReadOptions;
use crate::files::read::input::{FormatReader, Input, Sample};
use crate::files::read::line_entry::is_sink_address;
use crate::files::read::rules::{
    Precedence, Rules, read_rules, report_syntax_error, strip_hash_comment,
};
use crate::kind::Kind;

pub struct Unbound;

impl FormatReader for Unbound {
    fn recognize(&self, sample: &Sample, options: &ReadOptions) -> bool {
        let is_statement = |line: &str| {
            line == "server:" || line.starts_with("local-zone:") || line.starts_with("local-data:")
        };
        options.kind != Kind::Text && sample.iter_statements().any(is_statement)
    }

    fn read(&self, input: Input, builder: &mut Builder) -> Result<(), ReadError> {
        read_rules(input, builder, Precedence::MostSpecific, false, parse_statement)
    }
}

fn parse_statement(line: &str, rules: &mut Rules) -> Result<(), LineError> {
    let line = strip_hash_comment(line);
    let statement = line.strip_prefix("server:").unwrap_or(line).trim_start();
    if statement.is_empty() {
        return Ok(());
    }
    let syntax_error = || {
        report_syntax_error(
            line,
            "an Unbound statement such as local-zone: \"name.\" always_nxdomain",
        )
    };
    let (keyword, value) = statement.split_once(':').ok_or_else(syntax_error)?;
    let is_separator =
        |character: char| character.is_whitespace() || matches!(character, '"' | '\'');
    let words = Vec::from_iter(value.split(is_separator).filter(|word| !word.is_empty()));
    match (keyword, &words[..]) {
        ("local-zone" | "local-data", [name, _, ..])
            if !name.trim_end_matches('.').contains('.') =>
        {
            rules.ignore()
        }
        ("local-zone", &[name, zone_type]) => match zone_type {
            "deny" | "refuse" | "static" | "redirect" | "inform_deny" | "inform_redirect"
            | "always_deny" | "always_refuse" | "always_nxdomain" | "always_nodata"
            | "always_null" => rules.block(Kind::Domain, name),
            "transparent" | "typetransparent" | "always_transparent" | "inform" | "nodefault" => {
                rules.allow(Kind::Domain, name)
            }
            "noview" | "block_a" => rules.ignore(),
            _ => Err(syntax_error()),
        },
        ("local-data", &[name, .., address]) if is_sink_address(address) => {
            rules.block(Kind::Domain, name)
        }
        ("local-zone", _) => Err(syntax_error()),
        _ => rules.ignore(),
    }
}
