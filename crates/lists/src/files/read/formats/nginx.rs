//! nginx's `deny` and `allow` directives. The first directive that matches an address applies.

use crate::files::builder::Builder;
use crate::files::error::ReadError;
use crate::files::line_error::LineError;
use crate::files::options::ReadOptions;
use crate::files::read::input::{FormatReader, Input, Sample};
use crate::files::read::rules::{Precedence, Rules, read_rules, report_syntax_error};
use crate::kind::Kind;

pub struct Nginx;

impl FormatReader for Nginx {
    fn recognize(&self, sample: &Sample, options: &ReadOptions) -> bool {
        let is_directive = |line: &str| {
            matches!(line.split_whitespace().next(), Some("deny" | "allow")) && line.contains(';')
        };
        options.kind != Kind::Text && sample.iter_statements().any(is_directive)
    }

    fn read(&self, input: Input, builder: &mut Builder) -> Result<(), ReadError> {
        read_rules(input, builder, Precedence::FirstMatch, false, parse_directives)
    }
}

fn parse_directives(line: &str, rules: &mut Rules) -> Result<(), LineError> {
    let directives = line.split('#').next().unwrap_or_default().split([';', '{', '}']);
    for directive in directives {
        match Vec::from_iter(
            directive.split_whitespace().map(|word| word.trim_matches(['"', '\''])),
        )[..]
        {
            [] => {}
            ["deny" | "allow", "all" | "unix:"] => rules.ignore()?,
            ["deny", network] => rules.block(Kind::Cidr, network)?,
            ["allow", network] => rules.allow(Kind::Cidr, network)?,
            [name, ..] if matches!(name, "deny" | "allow") || Kind::Cidr.parse(name).is_ok() => {
                return Err(report_syntax_error(
                    line,
                    "an nginx directive such as deny 192.0.2.0/24;",
                ));
            }
            _ => rules.ignore()?,
        }
    }
    Ok(())
}
