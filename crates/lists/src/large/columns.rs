//! Unsorted items with their optional values, payloads and origins.

use std::ops::Range;

use crate::items::{Items, Width};
use crate::sort;
use crate::sum_bounds::SumOverflow;

pub(crate) const PAYLOAD_WIDTH: Width = Width::Variable { default_mean: 0, max: usize::MAX };

/// Columns of one length. An absent column stands for zeros, or for empty payloads.
#[derive(Clone)]
pub(crate) struct Columns {
    pub items: Items,
    pub values: Option<Vec<i64>>,
    pub payload: Option<Items>,
    /// Where each item was read. A repeated item keeps its first.
    pub origins: Option<Vec<u64>>,
}

/// Borrowed [`Columns`].
#[derive(Clone, Copy)]
pub(crate) struct View<'a> {
    pub items: &'a Items,
    pub values: Option<&'a [i64]>,
    pub payload: Option<&'a Items>,
    pub origins: Option<&'a [u64]>,
}

impl View<'_> {
    /// About how much memory the items in `range` take.
    #[inline]
    pub fn memory_bytes(self, range: Range<usize>) -> usize {
        let numbers = usize::from(self.values.is_some()) + usize::from(self.origins.is_some());
        self.items.memory_bytes(range.clone())
            + self.payload.map_or(0, |payload| payload.memory_bytes(range.clone()))
            + numbers * range.len() * size_of::<u64>()
    }

    /// The end of the longest range from `start` that takes at most `max_bytes`, or has one item.
    pub fn find_end(self, start: usize, max_bytes: usize) -> usize {
        let (mut low, mut high) = (start + 1, self.items.len());
        while low < high {
            let middle = (low + high).div_ceil(2);
            if self.memory_bytes(start..middle) <= max_bytes {
                low = middle
            } else {
                high = middle - 1
            }
        }
        low
    }
}

impl Columns {
    pub fn new(width: Width) -> Self {
        Self { items: Items::new(width), values: None, payload: None, origins: None }
    }

    #[inline]
    pub fn view(&self) -> View<'_> {
        let (values, origins) = (self.values.as_deref(), self.origins.as_deref());
        View { items: &self.items, values, payload: self.payload.as_ref(), origins }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.items.len()
    }

    /// About how much memory the contents take.
    #[inline]
    pub fn memory_bytes(&self) -> usize {
        self.view().memory_bytes(0..self.len())
    }

    /// About how much memory the contents take while they are sorted.
    #[cfg(feature = "files")]
    pub fn bytes_to_sort(&self) -> usize {
        let in_place = self.has_only_items() && sort::is_in_place(self.items.width());
        2 * self.memory_bytes() + if in_place { 0 } else { self.len() * 6 * size_of::<usize>() }
    }

    pub fn has_only_items(&self) -> bool {
        self.values.is_none() && self.payload.is_none() && self.origins.is_none()
    }

    /// Removes all items, and keeps the memory.
    pub fn clear(&mut self) {
        self.items.truncate(0);
        self.values.iter_mut().for_each(Vec::clear);
        self.payload.iter_mut().for_each(|payload| payload.truncate(0));
        self.origins.iter_mut().for_each(Vec::clear);
    }

    /// Adds the items in `range` of `from`.
    #[inline]
    pub fn extend(&mut self, from: View, range: Range<usize>) {
        let len = self.len();
        self.items.extend_from(from.items, range.clone());
        if let Some(values) = from.values {
            resize_numbers(&mut self.values, len).extend_from_slice(&values[range.clone()]);
        }
        if let Some(payload) = from.payload {
            resize_payloads(&mut self.payload, len).extend_from(payload, range.clone());
        }
        if let Some(origins) = from.origins {
            resize_numbers(&mut self.origins, len).extend_from_slice(&origins[range]);
        }
        self.align();
    }

    /// Pads the columns that are shorter than the items.
    #[inline]
    pub fn align(&mut self) {
        if self.values.is_some() {
            resize_numbers(&mut self.values, self.items.len());
        }
        if self.payload.is_some() {
            resize_payloads(&mut self.payload, self.items.len());
        }
        if self.origins.is_some() {
            resize_numbers(&mut self.origins, self.items.len());
        }
    }

    /// Sorts the items and merges repeats: values add up, and payloads join in their order here.
    pub fn sort(&mut self, scratch: &mut Vec<u8>) -> Result<(), SumOverflow> {
        if self.has_only_items() {
            sort::sort_distinct(&mut self.items, scratch);
        } else if !self.items.is_ascending() {
            *self = self.sort_and_merge()?;
        }
        Ok(())
    }

    fn sort_and_merge(&self) -> Result<Self, SumOverflow> {
        let (mut order, mut starts) = (Vec::with_capacity(self.len()), Vec::new());
        let items = sort::sort_distinct_by_index(&self.items, |index, position| {
            if position == starts.len() {
                starts.push(order.len());
            }
            order.push(index);
        });
        starts.push(order.len());
        starts.windows(2).for_each(|ends| order[ends[0]..ends[1]].sort_unstable());
        let groups = || starts.windows(2).map(|ends| &order[ends[0]..ends[1]]);

        let values = self.values.as_ref().map(|values| {
            let sum =
                |group: &[usize]| group.iter().map(|&at| i128::from(values[at])).sum::<i128>();
            groups().map(|group| i64::try_from(sum(group)).map_err(|_| SumOverflow)).collect()
        });
        let payload = self.payload.as_ref().map(|payload| {
            let bytes = payload.as_bytes().len();
            let mut joined = Items::with_capacity(PAYLOAD_WIDTH, items.len(), bytes);
            groups().for_each(|group| joined.push_joined(group.iter().map(|&at| payload.get(at))));
            joined
        });
        let firsts = |origins: &Vec<u64>| groups().map(|group| origins[group[0]]).collect();
        let origins = self.origins.as_ref().map(firsts);
        Ok(Self { items, values: values.transpose()?, payload, origins })
    }
}

/// `column`, created if it is absent, and padded to `len`.
#[inline]
pub(crate) fn resize_numbers<T: Copy + Default>(
    column: &mut Option<Vec<T>>,
    len: usize,
) -> &mut Vec<T> {
    let column = column.get_or_insert_default();
    column.resize(len, T::default());
    column
}

/// `column`, created if it is absent, and padded to `len`.
#[inline]
pub(crate) fn resize_payloads(column: &mut Option<Items>, len: usize) -> &mut Items {
    let column = column.get_or_insert_with(|| Items::new(PAYLOAD_WIDTH));
    (column.len()..len).for_each(|_| column.push(&[]));
    column
}
