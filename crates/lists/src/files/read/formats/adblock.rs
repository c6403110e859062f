//! Adblock filter lists. Only rules that block a whole host, such as `||ads.example^`, are entries.

use crate::canonical::address::parse_bare;
use crate::canonical::spelling::trim;
use crate::files::builder::Builder;
use crate::files::error::ReadError;
use crate::files::line_error::LineError;
use crate::files::options::ReadOptions;
use crate::files::read::input::{FormatReader, Input, Sample};
use crate::files::read::line_entry::parse_line;
use crate::files::read::rules::{Precedence, Rules, read_rules};
use crate::kind::Kind;
use crate::message::quote_excerpt;

pub struct Adblock;

impl FormatReader for Adblock {
    fn recognize(&self, sample: &Sample, options: &ReadOptions) -> bool {
        let is_rule =
            |line: &str| line.trim_start_matches("@@").starts_with("||") && line.contains('^');
        options.kind != Kind::Text
            && (sample
                .iter_statements()
                .take(1)
                .any(|line| is_header(line) || line.starts_with("! "))
                || sample.iter_statements().any(is_rule))
    }

    fn read(&self, input: Input, builder: &mut Builder) -> Result<(), ReadError> {
        let is_for_browsers = input.sample.iter_statements().take(1).any(is_header);
        read_rules(input, builder, Precedence::ExceptionFirst, false, |line, rules| {
            parse_rule(trim(line), is_for_browsers, rules)
        })
    }
}

fn is_header(line: &str) -> bool {
    ["[Adblock", "[AdBlock", "[uBlock", "[AdGuard"].iter().any(|header| line.starts_with(header))
}

/// A line without rule syntax is a substring pattern to a browser, and a name to a DNS filter.
fn parse_rule(line: &str, is_for_browsers: bool, rules: &mut Rules) -> Result<(), LineError> {
    let is_cosmetic =
        || ["##", "#@", "#?#", "#$#", "#%#", "#$?#", "$$"].iter().any(|mark| line.contains(mark));
    if line.is_empty() || line.starts_with('!') || is_header(line) || line.starts_with("# ") {
        return Ok(());
    }
    let rule = line.strip_prefix("@@").unwrap_or(line);
    let Some(rule) = rule.strip_prefix("||") else {
        let is_pattern = rules.options.strip_wildcard(line).contains(['|', '^', '$', '*'])
            || line.starts_with(['/', '@']);
        if is_for_browsers || is_pattern || is_cosmetic() {
            return rules.ignore();
        }
        return match parse_line(rules.options, line, &mut rules.items) {
            Ok(_) => Ok(()),
            Err(_) if line.contains('/') && rules.items.is_empty() => rules.ignore(),
            Err((text, cause)) => {
                Err(LineError::Entry { text: quote_excerpt(text), column: None, cause })
            }
        };
    };
    let (pattern, modifiers) = rule.split_once('$').unwrap_or((rule, ""));
    let modifiers = || modifiers.split(',').filter(|modifier| !modifier.is_empty());
    let is_unconditional = modifiers()
        .all(|modifier| matches!(modifier, "important" | "all" | "document" | "doc" | "badfilter"));
    let host = pattern.strip_suffix('|').unwrap_or(pattern).strip_suffix('^');
    let host = host.map(|host| rules.options.strip_wildcard(host));
    let Some(host) = host.filter(|host| {
        is_unconditional
            && host.contains(['.', ':'])
            && !host.starts_with('.')
            && !host.contains(['/', '*', '^', '?', '=', '|'])
    }) else {
        return rules.ignore();
    };
    let kind = if parse_bare(host).is_some() { Kind::Cidr } else { Kind::Domain };
    match (line.starts_with("@@"), modifiers().any(|modifier| modifier == "badfilter")) {
        // A rule for one port does not block the host.
        _ if kind == Kind::Domain && host.contains(':') => rules.ignore(),
        (false, false) => rules.block(kind, host),
        (true, true) => rules.ignore(),
        _ => rules.allow(kind, host),
    }
}
