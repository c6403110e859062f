//! dnsmasq's `address=/name/`, `local=/name/` and `server=/name/` options.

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

pub struct Dnsmasq;

impl FormatReader for Dnsmasq {
    fn recognize(&self, sample: &Sample, options: &ReadOptions) -> bool {
        options.kind != Kind::Text
            && sample.iter_statements().any(|line| split_option(line).is_some())
    }

    fn read(&self, input: Input, builder: &mut Builder) -> Result<(), ReadError> {
        read_rules(input, builder, Precedence::MostSpecific, false, parse_option)
    }
}

/// The option's name, and its value after the first slash.
fn split_option(line: &str) -> Option<(&str, &str)> {
    let (name, value) = line.split_once('=')?;
    let name =
        Some(name.trim_end()).filter(|name| matches!(*name, "address" | "local" | "server"))?;
    Some((name, value.trim_start().strip_prefix('/')?))
}

fn parse_option(line: &str, rules: &mut Rules) -> Result<(), LineError> {
    let line = strip_hash_comment(line);
    let syntax_error = || report_syntax_error(line, "a dnsmasq option such as address=/name/#");
    let Some((option, value)) = split_option(line) else {
        let name = line.split('=').next().unwrap_or_default().trim_end();
        return match name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-') {
            _ if line.is_empty() => Ok(()),
            true => rules.ignore(),
            false => Err(syntax_error()),
        };
    };
    let (names, target) = value.rsplit_once('/').ok_or_else(syntax_error)?;
    // `#` is the null address after `address`, and the default upstream servers after `server`.
    let is_blocked =
        target.is_empty() || option == "address" && (target == "#" || is_sink_address(target));
    names.split('/').try_for_each(|name| match name.trim_start_matches('.') {
        // These stand for all names, for unqualified names, or for a whole local zone.
        name if !name.contains('.') => rules.ignore(),
        name if is_blocked => rules.block(Kind::Domain, name),
        _ if option == "address" => rules.ignore(),
        name => rules.allow(Kind::Domain, name),
    })
}
