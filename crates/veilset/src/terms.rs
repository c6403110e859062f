//! The options of release policies and noise, and the public terms that they add to a run.

use std::fmt;
use std::str::FromStr;

use bytemuck::{Pod, Zeroable};
use veilset_lists::{MAX_GROUPS, MAX_RECORD_COLUMNS};

use crate::error::{JobError, PeerViolation, PolicySetting};

/// The most decimal places of a value.
pub const MAX_DECIMALS: u8 = 18;

/// The highest bound on a value under noise, which keeps a noisy sum within 64 bits.
pub const MAX_VALUE_BOUND: u64 = 1 << 40;

const MILLION: u64 = 1_000_000;

/// Parses a non-negative decimal number of up to six places into millionths.
fn parse_millionths(text: &str) -> Option<u64> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let is_valid = fraction.len() <= 6
        && !(whole.is_empty() && fraction.is_empty())
        && whole.bytes().chain(fraction.bytes()).all(|byte| byte.is_ascii_digit());
    is_valid.then(|| format!("{whole}{fraction:0<6}").parse().ok())?
}

fn format_millionths(millionths: u64) -> String {
    let text = format!("{}.{:06}", millionths / MILLION, millionths % MILLION);
    text.trim_end_matches('0').trim_end_matches('.').to_owned()
}

/// A number of items, or a share of this party's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ItemLimit {
    /// This many items.
    Count(usize),
    /// This many millionths of a percent of the list's distinct items, rounded down.
    Micropercent(u64),
}

impl ItemLimit {
    pub(crate) fn resolve_count(self, item_count: usize) -> usize {
        match self {
            Self::Count(count) => count,
            Self::Micropercent(share) => {
                (item_count as u128 * u128::from(share) / u128::from(100 * MILLION)) as usize
            }
        }
    }
}

/// Reads `250` or `2.5%`.
impl FromStr for ItemLimit {
    type Err = JobError;

    fn from_str(text: &str) -> Result<Self, JobError> {
        let limit = match text.strip_suffix('%') {
            Some(percent) => parse_millionths(percent)
                .filter(|&share| share <= 100 * MILLION)
                .map(Self::Micropercent),
            None => text.parse().ok().map(Self::Count),
        };
        limit.ok_or(JobError::InvalidValue {
            option: "max_new",
            expected: "a count like 250, or a share from 0% to 100%",
        })
    }
}

impl fmt::Display for ItemLimit {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Count(count) => write!(formatter, "{count}"),
            Self::Micropercent(share) => write!(formatter, "{}%", format_millionths(share)),
        }
    }
}

/// The budget of differential privacy, from 0.001 to 100. A lower one adds more noise.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Epsilon {
    millionths: u64,
}

impl Epsilon {
    fn from_millionths(millionths: u64) -> Option<Self> {
        (MILLION / 1000..=100 * MILLION).contains(&millionths).then_some(Self { millionths })
    }

    /// The Laplace scale for this `sensitivity`, as a numerator and a denominator.
    pub(crate) fn get_scale(self, sensitivity: u128) -> (u128, u128) {
        (sensitivity * u128::from(MILLION), self.millionths.into())
    }
}

impl FromStr for Epsilon {
    type Err = JobError;

    fn from_str(text: &str) -> Result<Self, JobError> {
        let expected = "a number from 0.001 to 100, with at most six decimal places";
        parse_millionths(text)
            .and_then(Self::from_millionths)
            .ok_or(JobError::InvalidValue { option: "epsilon", expected })
    }
}

impl fmt::Display for Epsilon {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&format_millionths(self.millionths))
    }
}

/// What a party announces of its policies, its noise and its table. Zero stands for "not set", and
/// terms that are all zero are not sent.
#[derive(Clone, Copy, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Terms {
    pub min_overlap: u64,
    /// Whether `max_new` is set. Its value is not sent: with the overlap, it would bound a padded size.
    pub has_max_new: u64,
    pub min_peer_items: u64,
    /// One more than `max_peer_items`.
    pub peer_item_limit: u64,
    pub epsilon_millionths: u64,
    pub max_value: u64,
    pub decimals: u64,
    /// The key columns, if a record matches by any of them.
    pub any_key_count: u64,
    /// The value columns after the first.
    pub extra_value_count: u64,
    /// One more than the number of groups, if the sum is grouped.
    pub group_limit: u64,
}

impl Terms {
    pub fn set_epsilon(&mut self, epsilon: Option<Epsilon>) {
        self.epsilon_millionths = epsilon.map_or(0, |epsilon| epsilon.millionths);
    }

    pub fn get_epsilon(&self) -> Option<Epsilon> {
        Epsilon::from_millionths(self.epsilon_millionths)
    }

    pub fn get_group_count(&self) -> Option<usize> {
        self.group_limit.checked_sub(1).map(|count| count as usize)
    }

    pub fn get_keys_per_item(&self) -> usize {
        self.any_key_count.max(1) as usize
    }

    /// Whether the release depends on the size of the overlap.
    pub fn needs_overlap(&self) -> bool {
        self.min_overlap > 0 || self.has_max_new > 0
    }

    pub fn has_release_policy(&self) -> bool {
        self.needs_overlap() || self.min_peer_items > 0
    }

    /// Whether the list is a table of records, which cannot be sharded.
    pub fn has_records(&self) -> bool {
        self.any_key_count > 0 || self.extra_value_count > 0 || self.group_limit > 0
    }

    /// The release policies, without the value of `max_new`.
    pub fn list_policies(&self) -> Vec<PolicySetting> {
        let format_positive = |value: u64| (value > 0).then(|| Some(value.to_string()));
        let policies = [
            ("min_overlap", format_positive(self.min_overlap)),
            ("max_new", (self.has_max_new > 0).then_some(None)),
            ("min_peer_items", format_positive(self.min_peer_items)),
        ];
        policies
            .into_iter()
            .filter_map(|(option, value)| Some(PolicySetting { option, value: value? }))
            .collect()
    }

    /// Checks a peer's terms. Only a party with values has those of a sum.
    pub fn validate(&self, has_values: bool, matches_any: bool) -> Result<(), PeerViolation> {
        let sum_terms = [
            (self.max_value, MAX_VALUE_BOUND),
            (self.decimals, MAX_DECIMALS.into()),
            (self.extra_value_count, MAX_RECORD_COLUMNS as u64 - 1),
            (self.group_limit, MAX_GROUPS as u64 + 1),
        ];
        let is_valid =
            sum_terms.iter().all(|&(value, max)| value <= if has_values { max } else { 0 })
                && self.any_key_count <= MAX_RECORD_COLUMNS as u64
                && (self.any_key_count > 0) == matches_any
                && (self.epsilon_millionths == 0 || self.get_epsilon().is_some());
        if is_valid { Ok(()) } else { Err(PeerViolation::InvalidTerms) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn limits_and_budgets_are_parsed_exactly() {
        for (text, count) in
            [("250", 250), ("2.5%", 24), ("100%", 999), ("0%", 0), ("0.100101%", 1)]
        {
            let limit: ItemLimit = text.parse().unwrap();
            assert_eq!((limit.resolve_count(999), limit.to_string().as_str()), (count, text));
        }
        assert_eq!(".5".parse::<Epsilon>().unwrap().get_scale(3), (3_000_000, 500_000));
        for text in ["", "%", "-1", "101%", "1e3", "1.5", "+5%"] {
            assert!(text.parse::<ItemLimit>().is_err(), "{text}");
        }
        for text in ["0", "0.0009", "101", "nan", "1.0000001", "."] {
            assert!(text.parse::<Epsilon>().is_err(), "{text}");
        }
    }
}
