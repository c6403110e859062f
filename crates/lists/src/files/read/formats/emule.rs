//! eMule's `ipfilter.dat`: `first - last , level , description`.

use crate::canonical::address::parse_bare;
use crate::canonical::spelling::{parse_digits, trim};
use crate::files::builder::Builder;
use crate::files::error::ReadError;
use crate::files::line_error::LineError;
use crate::files::options::ReadOptions;
use crate::files::read::input::{FormatReader, Input, Sample};
use crate::files::read::rules::{Precedence, Rules, read_rules, report_syntax_error};
use crate::kind::Kind;

/// eMule's default filter level. It blocks the ranges whose level is lower.
const FILTER_LEVEL: u8 = 127;

pub struct Emule;

impl FormatReader for Emule {
    fn recognize(&self, sample: &Sample, options: &ReadOptions) -> bool {
        // With a value column, this is an ordinary table of ranges and numbers.
        matches!(options.kind, Kind::Ip | Kind::Cidr)
            && options.value_column.is_none()
            && sample.iter_statements().take(1).any(|line| split_rule(line).is_some())
    }

    fn read(&self, input: Input, builder: &mut Builder) -> Result<(), ReadError> {
        read_rules(input, builder, Precedence::MostSpecific, false, parse_rule)
    }
}

/// The range and the access level.
fn split_rule(line: &str) -> Option<(&str, u8)> {
    let mut fields = line.split(',').map(trim);
    let (range, level) = (fields.next()?, parse_digits::<u8>(fields.next()?)?);
    parse_bare(trim(range.split_once('-')?.0)).map(|_| (range, level))
}

fn parse_rule(line: &str, rules: &mut Rules) -> Result<(), LineError> {
    let line = trim(line);
    match split_rule(line) {
        Some((range, ..FILTER_LEVEL)) => rules.block(Kind::Cidr, range),
        Some(_) => rules.ignore(),
        None if line.is_empty() || line.starts_with(['#', ';']) || line.starts_with("//") => Ok(()),
        None => Err(report_syntax_error(line, "a range, an access level and a description")),
    }
}
