//! The overflow check for `sum` and `shares`.

use std::io;

/// The sum of some subset of the values does not fit in an `i64`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the values could add up to more than a signed 64-bit number holds; scale them down")]
pub struct SumOverflow;

impl From<SumOverflow> for io::Error {
    fn from(overflow: SumOverflow) -> Self {
        Self::new(io::ErrorKind::InvalidInput, overflow)
    }
}

/// The lowest and the highest sum of any subset of a list's values.
///
/// The peer's items select the subset, so a list is usable only if both bounds fit in an `i64`.
/// There is no `Debug`, because the bounds are private data.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct SumBounds {
    /// The sum of the negative values.
    pub lowest: i128,
    /// The sum of the positive values.
    pub highest: i128,
}

impl SumBounds {
    /// The bounds of `values`, which has one value for each distinct item.
    pub fn from_values(values: &[i64]) -> Self {
        let sum =
            |clamp: fn(i64, i64) -> i64| values.iter().map(|&v| i128::from(clamp(v, 0))).sum();
        Self { lowest: sum(i64::min), highest: sum(i64::max) }
    }

    /// The bounds of the union of two disjoint parts of a list.
    #[must_use]
    pub fn merge(self, other: Self) -> Self {
        Self {
            lowest: self.lowest.saturating_add(other.lowest),
            highest: self.highest.saturating_add(other.highest),
        }
    }

    /// Fails unless every subset's sum fits in an `i64`.
    pub fn check_overflow(self) -> Result<(), SumOverflow> {
        i64::try_from(self.lowest).and(i64::try_from(self.highest)).map(drop).or(Err(SumOverflow))
    }
}
