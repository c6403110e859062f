//! The flags of release policies, noise and decimal values.

use clap::error::ErrorKind;
use clap::{ArgMatches, Args, value_parser};
use veilset::lists::parse_amount;
use veilset::{Epsilon, ItemLimit, JobError, MAX_DECIMALS, Options};

use super::values;
use crate::error::format_flag;

#[derive(Args)]
#[command(next_help_heading = "Policies")]
pub struct PolicyArgs {
    /// Release only if at least this many items are shared [default: 10 with an exact sum's values]
    #[arg(long, value_name = "N", value_parser = values::parse_count)]
    min_overlap: Option<usize>,
    /// Release a union only if it reveals at most this many of this side's items, like 500 or 5%
    #[arg(long, value_name = "N", value_parser = parse_option::<ItemLimit>)]
    max_new: Option<ItemLimit>,
    /// Release only if the peer has at least this many items, not counting its padding
    #[arg(long, value_name = "N", value_parser = values::parse_count)]
    min_peer_items: Option<usize>,
    /// Stop at the handshake if the peer announces more items than this
    #[arg(long, value_name = "N", value_parser = values::parse_count)]
    max_peer_items: Option<usize>,
    /// Add differentially private noise with this budget, like 0.5; a lower one adds more
    #[arg(long, value_name = "E", value_parser = parse_option::<Epsilon>)]
    epsilon: Option<Epsilon>,
    /// For a sum with noise, clamp each item's value to this magnitude, in the column's units
    #[arg(long, value_name = "VALUE")]
    max_value: Option<String>,
    /// The values have up to this many decimal places, like 2 for amounts with cents
    #[arg(long, value_name = "N", help_heading = "Input")]
    #[arg(value_parser = value_parser!(u8).range(..=i64::from(MAX_DECIMALS)))]
    decimals: Option<u8>,
}

impl PolicyArgs {
    /// `options`, with these flags.
    pub fn apply_to(&self, options: Options) -> Options {
        let decimals = self.decimals.unwrap_or(0);
        let scale = |text| scale_max_value(text, decimals).expect("check_max_value has passed");
        Options {
            min_overlap: self.min_overlap,
            max_new: self.max_new,
            min_peer_items: self.min_peer_items,
            max_peer_items: self.max_peer_items,
            epsilon: self.epsilon,
            max_value: self.max_value.as_deref().map(scale),
            decimals,
            ..options
        }
    }

    /// The flags that were given, for another process.
    pub fn list_flags(&self) -> Vec<String> {
        let format = |count: Option<usize>| count.map(|count| count.to_string());
        let flags = [
            ("min-overlap", format(self.min_overlap)),
            ("max-new", self.max_new.map(|limit| limit.to_string())),
            ("min-peer-items", format(self.min_peer_items)),
            ("max-peer-items", format(self.max_peer_items)),
            ("epsilon", self.epsilon.map(|epsilon| epsilon.to_string())),
            ("max-value", self.max_value.clone()),
        ];
        flags.into_iter().filter_map(|(name, value)| Some(format!("--{name}={}", value?))).collect()
    }
}

fn parse_option<T: std::str::FromStr<Err = JobError>>(text: &str) -> Result<T, String> {
    text.parse().map_err(|error: JobError| error.format_message(format_flag))
}

fn scale_max_value(text: &str, decimals: u8) -> Result<u64, String> {
    let amount = parse_amount(text, decimals).map_err(|cause| cause.format_message(format_flag))?;
    amount.try_into().ok().filter(|&amount| amount > 0).ok_or("is not positive".into())
}

/// Checks `--max-value`, whose syntax depends on `--decimals`.
pub fn check_max_value(flags: &ArgMatches) -> Result<(), clap::Error> {
    let Ok(Some(text)) = flags.try_get_one::<String>("max_value") else { return Ok(()) };
    scale_max_value(text, flags.get_one("decimals").copied().unwrap_or(0)).map(drop).map_err(
        |cause| {
            clap::Error::raw(ErrorKind::InvalidValue, format!("--max-value {text:?} {cause}\n"))
        },
    )
}
