//! Random sets. An item is a number, and its text sorts as the number does.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::net::{Ipv4Addr, Ipv6Addr};
use std::path::Path;

use rand::seq::{SliceRandom, index};
use veilset::lists::Kind;

use crate::args::Sample;

/// Numbers have 96 bits, to fit after the prefix of IPv6's documentation block.
const NUMBER_BITS: u32 = 96;
const DOCUMENTATION_BLOCK: u128 = 0x2001_0db8 << NUMBER_BITS;
const OUTLIER_PATH_BYTES: usize = 8000;

pub struct Sets {
    sample: Sample,
    /// The first side's own numbers, then the shared ones, then the second side's own.
    numbers: Vec<u128>,
    sizes: [usize; 2],
    /// Whether the second side's last URL is very long.
    pub has_outlier: bool,
    /// The number of key columns, if rows match by any of them.
    pub any_key_count: Option<u8>,
    /// The number of groups, if the values are grouped.
    pub group_count: Option<u16>,
}

impl Sets {
    pub fn generate(sample: Sample, sizes: [usize; 2], overlap: f64) -> Self {
        let shared = (sizes[0].min(sizes[1]) as f64 * overlap).round() as usize;
        let unused_bits = if matches!(sample, Sample::Md5) { 0 } else { u128::BITS - NUMBER_BITS };
        let numbers = rand::random_iter::<u128>().map(|number| number >> unused_bits);
        let count = sizes[0] + sizes[1] - shared;
        let numbers = match sample {
            // So few bits would repeat by chance.
            Sample::Ipv4 => Vec::from_iter(
                index::sample(&mut rand::rng(), u32::MAX as usize, count)
                    .into_iter()
                    .map(|number| number as u128),
            ),
            _ => numbers.take(count).collect(),
        };
        Self { sample, numbers, sizes, has_outlier: true, any_key_count: None, group_count: None }
    }

    pub fn get_all(&self) -> &[u128] {
        &self.numbers
    }

    pub fn get_side(&self, side: usize) -> &[u128] {
        let start = side * (self.numbers.len() - self.sizes[1]);
        &self.numbers[start..][..self.sizes[side]]
    }

    pub fn get_shared(&self) -> &[u128] {
        &self.numbers[self.numbers.len() - self.sizes[1]..self.sizes[0]]
    }

    pub fn kind(&self) -> Kind {
        self.sample.to_kind()
    }

    /// An item's value: of either sign, and too small for a sum to overflow.
    pub fn get_value(number: u128) -> i64 {
        (number as i32).into()
    }

    /// The label of an item's group, if the values are grouped. Labels sort as their numbers do.
    pub fn format_label(&self, number: u128) -> Option<String> {
        self.group_count.map(|count| format!("{:04}", number % u128::from(count)))
    }

    /// The flags that name the kind and the columns of [`write_list`](Self::write_list).
    pub fn list_input_flags(&self, has_values: bool) -> Vec<String> {
        let (kind, key_count) = (self.kind(), self.any_key_count.unwrap_or(1));
        let mut flags = match self.any_key_count {
            Some(_) => {
                Vec::from_iter((1..=key_count).map(|key| format!("--match-any={kind}={key}")))
            }
            None => vec![format!("--kind={kind}")],
        };
        if has_values {
            flags.extend(self.any_key_count.is_none().then(|| "--column=1".into()));
            flags.push(format!("--value-column={}", key_count + 1));
        }
        flags.extend(
            self.group_count
                .filter(|_| has_values)
                .map(|_| format!("--group-by={}", key_count + 2)),
        );
        flags.extend((has_values || self.any_key_count.is_some()).then(|| "--no-header".into()));
        flags
    }

    pub fn format_item(&self, number: u128) -> String {
        match self.sample {
            Sample::Md5 => format!("{number:032x}"),
            Sample::Ip | Sample::Cidr => Ipv6Addr::from(DOCUMENTATION_BLOCK | number).to_string(),
            Sample::Ipv4 => Ipv4Addr::from(number as u32).to_string(),
            Sample::Domain => format!("{number:024x}.example"),
            Sample::Url => {
                let is_outlier = self.has_outlier && self.get_side(1).last() == Some(&number);
                let length = if is_outlier { OUTLIER_PATH_BYTES } else { number as usize % 128 };
                format!("https://example.com/{number:024x}/{}", "x".repeat(length))
            }
        }
    }

    /// Writes a side's list, in random order.
    pub fn write_list(&self, side: usize, has_values: bool, path: &Path) -> io::Result<()> {
        let mut numbers = self.get_side(side).to_vec();
        numbers.shuffle(&mut rand::rng());
        let mut file = BufWriter::with_capacity(1 << 20, File::create(path)?);
        for number in numbers {
            file.write_all(self.format_item(number).as_bytes())?;
            for key in 1..self.any_key_count.unwrap_or(1) {
                write!(file, "\t{}", self.format_item(number ^ u128::from(key)))?;
            }
            if has_values {
                write!(file, "\t{}", Self::get_value(number))?;
                self.format_label(number).map_or(Ok(()), |label| write!(file, "\t{label}"))?;
            }
            file.write_all(b"\n")?;
        }
        file.flush()
    }
}
