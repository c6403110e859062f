//! Columns as bytes: a count, a byte that tells which columns follow, and then each of them.

use std::io::{self, ErrorKind};
use std::ops::Range;

use super::columns::{Columns, View, resize_numbers, resize_payloads};
use crate::items::{Items, Width};

const VALUES: u8 = 1;
const PAYLOAD: u8 = 2;
const ORIGINS: u8 = 4;

/// Adds `number` as LEB128.
#[inline]
pub(crate) fn put_number(out: &mut Vec<u8>, mut number: u64) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}

/// Takes what [`put_number`] added off the front of `bytes`.
#[inline]
pub(crate) fn take_number(bytes: &mut &[u8]) -> Option<u64> {
    let mut number = 0;
    for shift in (0..u64::BITS).step_by(7) {
        let byte = *bytes.split_off_first()?;
        number |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(number);
        }
    }
    None
}

/// Takes a length off the front of `bytes`.
#[inline]
pub(crate) fn take_len(bytes: &mut &[u8]) -> Option<usize> {
    take_number(bytes)?.try_into().ok()
}

impl View<'_> {
    /// Replaces `out` with the items in `range`.
    pub fn encode(self, range: Range<usize>, out: &mut Vec<u8>) {
        out.clear();
        put_number(out, range.len() as u64);
        out.push(
            self.values.map_or(0, |_| VALUES)
                | self.payload.map_or(0, |_| PAYLOAD)
                | self.origins.map_or(0, |_| ORIGINS),
        );
        match self.items.width() {
            Width::Fixed(_) => out.extend_from_slice(self.items.get_range_bytes(range.clone())),
            Width::Variable { .. } => put_strings(out, self.items, range.clone()),
        }
        for &value in self.values.map_or(&[][..], |values| &values[range.clone()]) {
            // The sign goes to the lowest bit, so that small negative numbers are short too.
            put_number(out, (value << 1 ^ value >> 63) as u64);
        }
        if let Some(payload) = self.payload {
            put_strings(out, payload, range.clone());
        }
        for &origin in self.origins.map_or(&[][..], |origins| &origins[range]) {
            put_number(out, origin);
        }
    }
}

impl Columns {
    /// Adds the items that [`View::encode`] wrote.
    pub fn decode(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.try_decode(bytes).ok_or(io::Error::new(ErrorKind::InvalidData, "a malformed batch"))
    }

    fn try_decode(&mut self, mut bytes: &[u8]) -> Option<()> {
        let (bytes, len) = (&mut bytes, self.len());
        let count = take_len(bytes)?;
        let present = *bytes.split_off_first()?;
        match self.items.width() {
            Width::Fixed(width) => {
                self.items.extend_fixed(bytes.split_off(..count.checked_mul(width)?)?);
            }
            Width::Variable { .. } => take_strings(bytes, count, &mut self.items)?,
        }
        if present & VALUES != 0 {
            let values = resize_numbers(&mut self.values, len);
            for _ in 0..count {
                let folded = take_number(bytes)?;
                values.push((folded >> 1) as i64 ^ -((folded & 1) as i64));
            }
        }
        if present & PAYLOAD != 0 {
            take_strings(bytes, count, resize_payloads(&mut self.payload, len))?;
        }
        if present & ORIGINS != 0 {
            let origins = resize_numbers(&mut self.origins, len);
            for _ in 0..count {
                origins.push(take_number(bytes)?);
            }
        }
        self.align();
        bytes.is_empty().then_some(())
    }
}

fn put_strings(out: &mut Vec<u8>, strings: &Items, range: Range<usize>) {
    for string in range.map(|index| strings.get(index)) {
        put_number(out, string.len() as u64);
        out.extend_from_slice(string);
    }
}

fn take_strings(bytes: &mut &[u8], count: usize, strings: &mut Items) -> Option<()> {
    for _ in 0..count {
        let len = take_len(bytes)?;
        strings.push(bytes.split_off(..len)?);
    }
    Some(())
}
