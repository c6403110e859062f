//! Telephone numbers in E.164, by the numbering plans of the `phonenumber` crate.
//!
//! The crate's parser is not used. It removes the default region's trunk prefix from foreign
//! numbers too, so an Italian number would depend on each side's region, and it is far slower.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;
use std::sync::{Arc, OnceLock};

use regex::bytes::{Regex, RegexBuilder};
use unicode_normalization::UnicodeNormalization;

use super::spelling::{is_direction_mark, strip_prefix_any_case};
use crate::error::EntryError;
use crate::kind::{Kind, MAX_PHONE_BYTES};
use crate::message::quote_excerpt;

/// The fewest digits of a number, with its country code.
const MIN_DIGITS: usize = 7;
const MAX_CODE_DIGITS: usize = 3;
const MALFORMED: EntryError = EntryError::Malformed { kind: Kind::Phone };

/// Written by `build.rs`. Among the regions that share a country code, the main one is first.
static REGIONS: &[RegionMetadata] = include!(concat!(env!("OUT_DIR"), "/phone_regions.rs"));

/// A region's patterns, from which its [`RegionRules`] and its [`Plan`] are compiled.
struct RegionMetadata {
    id: &'static str,
    country_code: u16,
    number: &'static str,
    international_prefix: Option<&'static str>,
    trunk_prefix: Option<&'static str>,
    replacement: Option<&'static str>,
}

/// The country whose dialling rules apply to numbers without `+`. It is parsed from an ISO 3166-1
/// code, such as `GB`.
#[derive(Clone)]
pub struct Region(Arc<RegionRules>);

struct RegionRules {
    id: &'static str,
    country_code: String,
    international_prefix: Option<Regex>,
    plan: Plan,
}

/// What the national numbers under one country code look like.
struct Plan {
    number: Regex,
    trunk_prefix: Option<Regex>,
    /// Replaces the trunk prefix, if its last group has matched.
    replacement: Option<&'static str>,
}

/// A code that no [`Region`] has.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{} is not a region: write a two-letter ISO 3166 code, such as GB or US", quote_excerpt(.code))]
#[non_exhaustive]
pub struct UnknownRegion {
    /// The rejected code.
    pub code: String,
}

impl FromStr for Region {
    type Err = UnknownRegion;

    fn from_str(code: &str) -> Result<Self, UnknownRegion> {
        let metadata = REGIONS.iter().find(|region| region.id.eq_ignore_ascii_case(code));
        let metadata = metadata.filter(|_| code.len() == 2);
        let metadata = metadata.ok_or_else(|| UnknownRegion { code: code.into() })?;
        Ok(Self(Arc::new(RegionRules {
            id: metadata.id,
            country_code: metadata.country_code.to_string(),
            international_prefix: metadata.international_prefix.map(|text| compile(text, "")),
            plan: Plan::new(metadata),
        })))
    }
}

impl fmt::Debug for Region {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.0.id)
    }
}

fn compile(pattern: &str, suffix: &str) -> Regex {
    let mut builder = RegexBuilder::new(&format!("^(?:{pattern}){suffix}"));
    builder.unicode(false).ignore_whitespace(true).build().expect("the plans' patterns are valid")
}

impl Plan {
    fn new(metadata: &RegionMetadata) -> Self {
        let regions = REGIONS.iter().filter(|region| region.country_code == metadata.country_code);
        let patterns = Vec::from_iter(regions.map(|region| region.number));
        Self {
            number: compile(&patterns.join("|"), "$"),
            trunk_prefix: metadata.trunk_prefix.map(|text| compile(text, "")),
            replacement: metadata.replacement,
        }
    }

    /// The plan of the main region with this country code. Each is compiled on its first use.
    fn find(code: &[u8]) -> Option<&'static Self> {
        static PLANS: [OnceLock<Option<Box<Plan>>>; 1000] = [const { OnceLock::new() }; _];
        let code = code.iter().fold(0, |code, digit| 10 * code + u16::from(digit - b'0'));
        let create_plan = || {
            let main_region = REGIONS.iter().find(|region| region.country_code == code)?;
            Some(Self::new(main_region).into())
        };
        PLANS[usize::from(code)].get_or_init(create_plan).as_deref()
    }

    /// `digits` without their trunk prefix, if that leaves a number of this plan.
    fn strip_trunk_prefix<'a>(&self, digits: &'a [u8]) -> Option<Cow<'a, [u8]>> {
        let prefix = self.trunk_prefix.as_ref()?;
        let rest = &digits[prefix.find(digits)?.end()..];
        let stripped = if let Some(replacement) = self.replacement
            && let Some(groups) = prefix.captures(digits)
            && groups.get(groups.len() - 1).is_some()
        {
            prefix.replace(digits, replacement.as_bytes())
        } else {
            rest.into()
        };
        self.number.is_match(&stripped).then_some(stripped)
    }
}

/// Splits `digits` into a country code and a national number without a trunk prefix. A number
/// that the plan does not know stays as it is, since plans change.
fn split_international(digits: &[u8]) -> Option<(&[u8], Cow<'_, [u8]>)> {
    if !(MIN_DIGITS..MAX_PHONE_BYTES).contains(&digits.len()) || digits[0] == b'0' {
        return None;
    }
    let (plan, (code, national)) = (1..=MAX_CODE_DIGITS)
        .find_map(|length| Some((Plan::find(&digits[..length])?, digits.split_at(length))))?;
    let stripped = (!plan.number.is_match(national)).then(|| plan.strip_trunk_prefix(national));
    Some((code, stripped.flatten().unwrap_or(national.into())))
}

impl RegionRules {
    /// Like [`split_international`], for the digits that one would dial in this region.
    fn split_dialled<'a>(&'a self, digits: &'a [u8]) -> Option<(&'a [u8], Cow<'a, [u8]>)> {
        let (code, plan) = (self.country_code.as_bytes(), &self.plan);
        let prefix = self.international_prefix.as_ref().and_then(|prefix| prefix.find(digits));
        let find_national = |digits: &'a [u8]| {
            plan.strip_trunk_prefix(digits)
                .or_else(|| plan.number.is_match(digits).then(|| digits.into()))
        };
        prefix.and_then(|prefix| split_international(&digits[prefix.end()..])).or_else(|| {
            // A spreadsheet drops the plus before the country code.
            let national =
                find_national(digits).or_else(|| find_national(digits.strip_prefix(code)?));
            Some((code, national?))
        })
    }
}

pub(crate) fn parse(entry: &str, region: Option<&Region>) -> Result<String, EntryError> {
    let entry: Cow<str> = if entry.is_ascii() { entry.into() } else { entry.nfkc().collect() };
    let entry = strip_prefix_any_case(&entry, "tel:").unwrap_or(&entry).trim_start_matches('\'');
    // pandas writes a column of integers as floats once it has had a null.
    let entry = entry.strip_suffix(".0").filter(|rest| !rest.contains('.')).unwrap_or(entry);
    let (mut digits, mut has_plus) = (Vec::with_capacity(MAX_PHONE_BYTES), false);
    for character in entry.chars() {
        match character {
            '0'..='9' => digits.push(character as u8),
            '+' if digits.is_empty() && !has_plus => has_plus = true,
            ' ' | '-' | '.' | '(' | ')' | '/' | '\u{2010}'..='\u{2015}' | '\u{2212}' => {}
            _ if is_direction_mark(character) => {}
            _ => return Err(MALFORMED),
        }
    }
    let parts = match region {
        _ if has_plus => split_international(&digits),
        Some(region) => region.0.split_dialled(&digits),
        None if digits.len() >= MIN_DIGITS => return Err(EntryError::NationalNumber),
        None => None,
    };
    let (code, national) = parts.ok_or(MALFORMED)?;
    let number = [b"+", code, &national].concat();
    let is_valid = (MIN_DIGITS + 1..=MAX_PHONE_BYTES).contains(&number.len());
    String::from_utf8(number).ok().filter(|_| is_valid).ok_or(MALFORMED)
}

#[inline]
pub(crate) fn is_canonical(item: &[u8]) -> bool {
    let [b'+', digits @ ..] = item else { return false };
    digits.iter().all(u8::is_ascii_digit)
        && split_international(digits)
            .is_some_and(|(code, national)| digits[code.len()..] == *national)
}
