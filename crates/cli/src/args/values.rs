//! Parsers for the values of flags.

use std::str::FromStr;
use std::time::Duration;

use bytesize::ByteSize;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use veilset::lists::OutputFormat;
use veilset::{MAX_ITEMS, Operation, Protocol, Recipient, multiparty};

/// One of `names`, which help and completions then list.
pub fn create_choice_parser<T>(
    names: impl IntoIterator<Item = &'static str>,
) -> impl TypedValueParser<Value = T>
where
    T: FromStr<Err: std::error::Error + Send + Sync> + Clone + Send + Sync + 'static,
{
    PossibleValuesParser::new(names).try_map(|name| name.parse::<T>())
}

pub fn create_operation_parser() -> impl TypedValueParser<Value = Operation> {
    create_choice_parser(Operation::ALL.iter().map(|operation| operation.name()))
}

pub fn create_recipient_parser() -> impl TypedValueParser<Value = Recipient> {
    create_choice_parser(Recipient::ALL.iter().map(|recipient| recipient.name()))
}

pub fn create_output_format_parser() -> impl TypedValueParser<Value = OutputFormat> {
    PossibleValuesParser::new(OutputFormat::all().map(OutputFormat::name))
        .map(|name| OutputFormat::from_name(&name).expect("clap has checked the name"))
}

/// `auto`, or the name of a protocol.
#[derive(Clone)]
pub struct ProtocolChoice(pub String);

impl ProtocolChoice {
    /// `None` for `auto`, and for `trie`, which runs as a group's job.
    pub fn to_protocol(&self) -> Option<Protocol> {
        self.0.parse().ok()
    }

    pub fn is_trie(&self) -> bool {
        self.0 == multiparty::PROTOCOL_NAME
    }
}

pub fn create_protocol_parser() -> impl TypedValueParser<Value = ProtocolChoice> {
    let names = std::iter::once("auto").chain(Protocol::all().map(Protocol::name));
    PossibleValuesParser::new(names.chain([multiparty::PROTOCOL_NAME])).map(ProtocolChoice)
}

/// A number of items, such as `1000000` or `2^20`.
pub fn parse_count(text: &str) -> Result<usize, String> {
    let count = match text.split_once('^') {
        Some((base, power)) => {
            base.parse().ok().zip(power.parse().ok()).and_then(|(b, p)| usize::checked_pow(b, p))
        }
        None => text.parse().ok(),
    };
    count
        .filter(|&count| count <= MAX_ITEMS)
        .ok_or_else(|| format!("write a number like 1000000 or 2^20, of at most {MAX_ITEMS}"))
}

/// An amount of memory, such as `2GiB`.
pub fn parse_memory(text: &str) -> Result<u64, &'static str> {
    let size = text.parse::<ByteSize>().ok().filter(|size| *size >= ByteSize::mb(1));
    size.map(|size| size.as_u64()).ok_or("write a size like 500MiB or 2GiB")
}

/// A time, such as `90s` or `2h`; a bare number is seconds.
pub fn parse_duration(text: &str) -> Result<Duration, &'static str> {
    let parse = humantime::parse_duration;
    parse(text).or_else(|_| parse(&format!("{text}s"))).or(Err("write a time like 30s, 10m or 2h"))
}

/// A time that is not zero.
pub fn parse_deadline(text: &str) -> Result<Duration, &'static str> {
    let deadline = Some(parse_duration(text)?).filter(|deadline| !deadline.is_zero());
    deadline.ok_or("0 leaves no time; write a time like 1h")
}

/// A fraction between 0 and 1, such as `0.5` or `50%`.
pub fn parse_fraction(text: &str) -> Result<f64, &'static str> {
    let (number, whole) = text.strip_suffix('%').map_or((text, 1.0), |number| (number, 100.0));
    let fraction = number.parse().ok().map(|number: f64| number / whole);
    fraction
        .filter(|fraction| (0.0..=1.0).contains(fraction))
        .ok_or("write a fraction like 0.5 or 50%")
}

pub fn parse_threads(text: &str) -> Result<std::num::NonZeroUsize, &'static str> {
    text.parse().or(Err("write a number, of at least 1"))
}
