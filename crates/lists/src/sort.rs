//! Sorting byte strings: a radix sort on eight bytes at a time, most significant first.
//!
//! Each pass starts at the first bit in which its records differ, so a common prefix, such as that
//! of mapped IPv4 addresses, costs one scan.

use crate::items::{Items, Width};

/// The most bits that one pass splits on; more buckets than this fall out of the cache.
const MAX_BITS: u32 = 11;
/// Up to this many records are sorted by comparison.
const MAX_INSERTION_SORT_LEN: usize = 24;

/// Puts `items` in byte order, without repeats. `scratch` is a reusable buffer.
pub(crate) fn sort_distinct(items: &mut Items, scratch: &mut Vec<u8>) {
    *items = match items.width() {
        _ if items.is_ascending() => return,
        Width::Fixed(16) => sort_distinct_in_place::<16>(items, scratch),
        Width::Fixed(17) => sort_distinct_in_place::<17>(items, scratch),
        Width::Fixed(20) => sort_distinct_in_place::<20>(items, scratch),
        Width::Fixed(32) => sort_distinct_in_place::<32>(items, scratch),
        _ => sort_distinct_by_index(items, |_, _| {}),
    }
}

/// Whether [`sort_distinct`] sorts items of this width without an index.
#[cfg(feature = "files")]
pub(crate) fn is_in_place(width: Width) -> bool {
    matches!(width, Width::Fixed(16 | 17 | 20 | 32))
}

fn sort_distinct_in_place<const N: usize>(items: &mut Items, scratch: &mut Vec<u8>) -> Items {
    let mut bytes = std::mem::replace(items, Items::new(Width::Fixed(N))).into_bytes();
    let len = bytes.len();
    let records = bytes.as_chunks_mut::<N>().0;
    if !records.is_sorted() {
        if scratch.len() < len {
            *scratch = vec![0; len];
        }
        sort_arrays(records, scratch[..len].as_chunks_mut().0, 0);
    }
    let mut kept = records.len().min(1);
    for index in 1..records.len() {
        let record = records[index];
        let is_new = record != records[kept - 1];
        records[kept] = record;
        kept += usize::from(is_new);
    }
    bytes.truncate(kept * N);
    Items::from_fixed(N, bytes)
}

/// Sorts records that agree in their first `depth` bytes.
fn sort_arrays<const N: usize>(records: &mut [[u8; N]], scratch: &mut [[u8; N]], depth: usize) {
    let start = depth.min(N - 8);
    let key = move |record: &[u8; N]| load_key(record, start);
    sort_by_key(records, scratch, key);
    if start + 8 < N {
        for run in records.chunk_by_mut(|a, b| key(a) == key(b)).filter(|run| run.len() > 1) {
            sort_arrays(run, &mut scratch[..run.len()], depth + 8);
        }
    }
}

/// The indices of `items`, in the items' byte order.
fn sort_indices(items: &Items) -> Vec<usize> {
    let mut records: Vec<(u64, usize)> = (0..items.len()).map(|index| (0, index)).collect();
    let mut scratch = vec![(0, 0); records.len()];
    // An explicit stack, since items can agree for many thousands of bytes.
    let mut pending = vec![(0..records.len(), 0)];
    while let Some((range, depth)) = pending.pop() {
        let mut start = range.start;
        let records = &mut records[range];
        let mut longest = 0;
        for (key, index) in records.iter_mut() {
            let item = items.get(*index);
            *key = load_key(item, depth);
            longest = longest.max(item.len());
        }
        if longest <= depth {
            records.sort_unstable_by_key(|&(_, index)| items.get(index).len());
            continue;
        }
        sort_by_key(records, &mut scratch[..records.len()], |record| record.0);
        for run in records.chunk_by(|a, b| a.0 == b.0) {
            if run.len() > 1 {
                pending.push((start..start + run.len(), depth + 8));
            }
            start += run.len();
        }
    }
    records.into_iter().map(|(_, index)| index).collect()
}

/// Like [`sort_distinct`], and calls `on_position` with the index of each item and its position in the result.
pub(crate) fn sort_distinct_by_index(
    items: &Items,
    mut on_position: impl FnMut(usize, usize),
) -> Items {
    let order = sort_indices(items);
    let mut sorted = Items::with_capacity(items.width(), items.len(), items.as_bytes().len());
    let (mut previous, mut count) = (None, 0);
    let mut batch = Vec::new();
    for indices in order.chunks(256) {
        // Finding a batch of items before copying any lets their cache misses overlap.
        batch.extend(indices.iter().map(|&index| {
            let item = items.get(index);
            (index, (item.first().copied(), item))
        }));
        for (index, item) in batch.drain(..) {
            if previous != Some(item) {
                sorted.push(item.1);
                (previous, count) = (Some(item), count + 1);
            }
            on_position(index, count - 1);
        }
    }
    sorted
}

/// The eight bytes from `start` as a number, with zeros past the end.
#[inline]
fn load_key(item: &[u8], start: usize) -> u64 {
    let rest = item.get(start..).unwrap_or_default();
    match rest.first_chunk() {
        Some(bytes) => u64::from_be_bytes(*bytes),
        None => (0..).zip(rest).fold(0, |key, (i, &byte)| key | u64::from(byte) << (56 - 8 * i)),
    }
}

fn sort_by_key<T: Copy>(records: &mut [T], scratch: &mut [T], key: impl Fn(&T) -> u64 + Copy) {
    if records.len() <= MAX_INSERTION_SORT_LEN {
        return insertion_sort(records, key);
    }
    let first = key(&records[0]);
    let differing = records.iter().fold(0, |bits, record| bits | (key(record) ^ first));
    if differing == 0 {
        return;
    }
    let bits = (records.len().ilog2() + 1).min(MAX_BITS);
    let shift = (differing.ilog2() + 1).saturating_sub(bits);
    let bucket = |record: &T| (key(record) >> shift) as usize & ((1 << bits) - 1);

    let mut next = vec![0; 1 << bits];
    records.iter().for_each(|record| next[bucket(record)] += 1);
    let (mut total, mut largest) = (0, 0);
    for slot in &mut next {
        largest = largest.max(*slot);
        (*slot, total) = (total, total + *slot);
    }
    for record in records.iter() {
        let slot = &mut next[bucket(record)];
        scratch[*slot] = *record;
        *slot += 1;
    }

    if largest <= MAX_INSERTION_SORT_LEN {
        records.copy_from_slice(scratch);
        return insertion_sort(records, key);
    }
    let mut start = 0;
    for end in next {
        if end > start {
            records[start..end].copy_from_slice(&scratch[start..end]);
            sort_by_key(&mut records[start..end], &mut scratch[start..end], key);
        }
        start = end;
    }
}

#[inline]
fn insertion_sort<T: Copy>(records: &mut [T], key: impl Fn(&T) -> u64) {
    for index in 1..records.len() {
        let record = records[index];
        let mut hole = index;
        while hole > 0 && key(&records[hole - 1]) > key(&record) {
            records[hole] = records[hole - 1];
            hole -= 1;
        }
        records[hole] = record;
    }
}
