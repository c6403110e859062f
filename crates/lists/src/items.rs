//! Byte strings packed into one buffer.

use std::cmp::Ordering;
use std::fmt;
use std::ops::Range;

/// How long the items of a kind are, in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Width {
    /// Every item has this length.
    Fixed(usize),
    /// Lengths differ.
    Variable {
        /// A bound on the mean length that real lists fit.
        default_mean: usize,
        /// The longest item allowed.
        max: usize,
    },
}

impl Width {
    /// The longest item allowed.
    pub const fn max(self) -> usize {
        match self {
            Self::Fixed(max) | Self::Variable { max, .. } => max,
        }
    }
}

/// A sequence of byte strings, back to back, with no allocation per item.
#[derive(Clone, PartialEq, Eq)]
pub struct Items {
    width: Width,
    bytes: Vec<u8>,
    /// Where each item ends; unused at a fixed width.
    ends: Vec<usize>,
}

impl Items {
    /// An empty sequence. Panics on a fixed width of 0.
    pub fn new(width: Width) -> Self {
        Self::with_capacity(width, 0, 0)
    }

    /// An empty sequence with capacity for `items` items of `bytes` bytes in total.
    pub fn with_capacity(width: Width, items: usize, bytes: usize) -> Self {
        assert_ne!(width, Width::Fixed(0), "items are never empty");
        let ends = if matches!(width, Width::Fixed(_)) { 0 } else { items };
        Self { width, bytes: Vec::with_capacity(bytes), ends: Vec::with_capacity(ends) }
    }

    /// Takes `bytes` as items of `width` bytes each. Panics unless they divide evenly.
    pub fn from_fixed(width: usize, bytes: Vec<u8>) -> Self {
        assert!(width > 0 && bytes.len().is_multiple_of(width), "not a whole number of items");
        Self { width: Width::Fixed(width), bytes, ends: Vec::new() }
    }

    /// Takes `bytes` as items of variable width and these lengths. Panics unless they add up.
    pub fn from_lengths(
        width: Width,
        bytes: Vec<u8>,
        lengths: impl Iterator<Item = usize>,
    ) -> Self {
        let mut end = 0;
        let ends = Vec::from_iter(lengths.map(|length| {
            end += length;
            end
        }));
        assert!(
            end == bytes.len() && matches!(width, Width::Variable { .. }),
            "lengths must add up to bytes.len(), at a variable width"
        );
        Self { width, bytes, ends }
    }

    /// The width given at creation.
    pub fn width(&self) -> Width {
        self.width
    }

    /// Adds an item. Panics if the width is fixed and the item has another.
    #[inline]
    pub fn push(&mut self, item: &[u8]) {
        // A copy of a constant size needs no call.
        match <&[u8; 16]>::try_from(item) {
            Ok(item) if self.width == Width::Fixed(16) => {
                return self.bytes.extend_from_slice(item);
            }
            _ => self.bytes.extend_from_slice(item),
        }
        match self.width {
            Width::Fixed(width) => assert_eq!(item.len(), width, "an item of the wrong width"),
            Width::Variable { .. } => self.ends.push(self.bytes.len()),
        }
    }

    /// Adds all of `other`. Panics if its width differs.
    pub fn append(&mut self, other: &Items) {
        assert_eq!(self.width, other.width, "items of different widths");
        self.extend_from(other, 0..other.len());
    }

    /// Keeps the first `len` items.
    pub fn truncate(&mut self, len: usize) {
        if len < self.len() {
            self.bytes.truncate(self.get_offset(len));
            self.ends.truncate(len);
        }
    }

    /// The number of items.
    #[inline]
    pub fn len(&self) -> usize {
        match self.width {
            Width::Fixed(width) => self.bytes.len() / width,
            Width::Variable { .. } => self.ends.len(),
        }
    }

    /// Whether there are no items.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The item at `index`. Panics if there is none.
    #[inline]
    pub fn get(&self, index: usize) -> &[u8] {
        &self.bytes[self.get_offset(index)..self.get_offset(index + 1)]
    }

    /// The items in order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &[u8]> + DoubleEndedIterator + Clone {
        (0..self.len()).map(|index| self.get(index))
    }

    /// All items, back to back.
    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// All items, back to back, without a copy.
    pub fn into_bytes(self) -> Vec<u8> {
        self.bytes
    }

    /// The items in `range`, back to back.
    #[inline]
    pub(crate) fn get_range_bytes(&self, range: Range<usize>) -> &[u8] {
        &self.bytes[self.get_offset(range.start)..self.get_offset(range.end)]
    }

    /// How much memory the items in `range` take.
    #[inline]
    pub(crate) fn memory_bytes(&self, range: Range<usize>) -> usize {
        let ends = if matches!(self.width, Width::Fixed(_)) { 0 } else { range.len() };
        self.get_range_bytes(range).len() + ends * size_of::<usize>()
    }

    /// Reserves capacity for `more` items; at a variable width, only for their offsets.
    pub(crate) fn reserve(&mut self, more: usize) {
        match self.width {
            Width::Fixed(width) => self.bytes.reserve(more * width),
            Width::Variable { .. } => self.ends.reserve(more),
        }
    }

    /// Adds the items in `range` of `other`, which must fit this width.
    #[inline]
    pub(crate) fn extend_from(&mut self, other: &Items, range: Range<usize>) {
        if matches!(self.width, Width::Variable { .. }) {
            let (base, skipped) = (self.bytes.len(), other.get_offset(range.start));
            self.ends
                .extend(range.clone().map(|index| base + other.get_offset(index + 1) - skipped));
        }
        self.bytes.extend_from_slice(other.get_range_bytes(range));
    }

    /// Adds whole items of this fixed width.
    pub(crate) fn extend_fixed(&mut self, bytes: &[u8]) {
        self.bytes.extend_from_slice(bytes);
    }

    /// Adds one item of variable width, made of `parts`.
    #[inline]
    pub(crate) fn push_joined<'a>(&mut self, parts: impl IntoIterator<Item = &'a [u8]>) {
        parts.into_iter().for_each(|part| self.bytes.extend_from_slice(part));
        self.ends.push(self.bytes.len());
    }

    /// Whether the items are sorted and distinct.
    pub(crate) fn is_ascending(&self) -> bool {
        self.iter().is_sorted_by(|a, b| compare(a, b).is_lt())
    }

    /// The index of `item` among sorted items, or else its insertion index.
    pub(crate) fn search(&self, item: &[u8]) -> Result<usize, usize> {
        let (mut low, mut high) = (0, self.len());
        while low < high {
            let middle = low.midpoint(high);
            match compare(self.get(middle), item) {
                Ordering::Less => low = middle + 1,
                Ordering::Equal => return Ok(middle),
                Ordering::Greater => high = middle,
            }
        }
        Err(low)
    }

    #[inline]
    fn get_offset(&self, index: usize) -> usize {
        match self.width {
            Width::Fixed(width) => index * width,
            Width::Variable { .. } => index.checked_sub(1).map_or(0, |before| self.ends[before]),
        }
    }
}

/// Byte order, without a call to `memcmp` where the first 16 bytes decide.
#[inline]
pub fn compare(a: &[u8], b: &[u8]) -> Ordering {
    match (a.first_chunk(), b.first_chunk()) {
        (Some(a), Some(b)) if a != b => u128::from_be_bytes(*a).cmp(&u128::from_be_bytes(*b)),
        _ => a.cmp(b),
    }
}

impl<T: AsRef<[u8]>> Extend<T> for Items {
    fn extend<I: IntoIterator<Item = T>>(&mut self, items: I) {
        items.into_iter().for_each(|item| self.push(item.as_ref()));
    }
}

/// Shows the size only: items are private, and must not reach a log by accident.
impl fmt::Debug for Items {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} items in {} bytes", self.len(), self.bytes.len())
    }
}
