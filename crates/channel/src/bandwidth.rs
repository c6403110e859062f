//! Data rates and their text form.

use std::fmt;
use std::num::NonZeroU64;
use std::str::FromStr;

use crate::error::ConfigError;

const UNITS: [(&str, f64); 4] = [("gbit", 1e9), ("mbit", 1e6), ("kbit", 1e3), ("bit", 1.0)];

/// A data rate, written like `500kbit`, `100mbit` or `2.5gbit`. The units are powers of 1000.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Bandwidth(NonZeroU64);

impl Bandwidth {
    /// A rate of `bits` per second, unless that is zero.
    pub const fn from_bits_per_second(bits: u64) -> Option<Self> {
        match NonZeroU64::new(bits) {
            Some(bits) => Some(Self(bits)),
            None => None,
        }
    }

    /// The rate in bits per second.
    pub const fn bits_per_second(self) -> u64 {
        self.0.get()
    }

    /// The rate in bytes per second.
    pub fn bytes_per_second(self) -> f64 {
        self.bits_per_second() as f64 / 8.0
    }
}

/// Parses a non-negative number followed by one of `units`, and multiplies the two.
pub(crate) fn parse_quantity(text: &str, units: &[(&str, f64)]) -> Option<f64> {
    let text = text.trim().to_ascii_lowercase();
    let (number, scale) =
        units.iter().find_map(|(unit, scale)| Some((text.strip_suffix(unit)?, scale)))?;
    let quantity = number.trim_end().parse::<f64>().ok()? * scale;
    (0.0..u64::MAX as f64).contains(&quantity).then_some(quantity)
}

impl FromStr for Bandwidth {
    type Err = ConfigError;

    fn from_str(text: &str) -> Result<Self, ConfigError> {
        let bits = parse_quantity(text, &UNITS);
        bits.and_then(|bits| Self::from_bits_per_second(bits.round() as u64))
            .ok_or_else(|| ConfigError::InvalidBandwidth { text: text.into() })
    }
}

impl fmt::Display for Bandwidth {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let bits = self.bits_per_second() as f64;
        let (unit, scale) = UNITS.into_iter().find(|&(_, scale)| bits >= scale).unwrap_or(UNITS[3]);
        formatter.pad(&format!("{}{unit}", bits / scale))
    }
}
