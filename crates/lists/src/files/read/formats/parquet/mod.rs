//! Apache Parquet. The column readers need none of Arrow, which is slow to build.

#[cfg(feature = "parquet")]
mod column;
#[cfg(feature = "parquet")]
mod pages;
#[cfg(feature = "parquet")]
mod rows;

use crate::files::builder::Builder;
use crate::files::error::ReadError;
use crate::files::options::ReadOptions;
use crate::files::read::input::{FormatClass, FormatReader, Input, Sample};

pub struct Parquet;

impl FormatReader for Parquet {
    /// A line of text can start with `PAR1` too, but no page header or footer is printable.
    fn recognize(&self, sample: &Sample, _: &ReadOptions) -> bool {
        sample.bytes.starts_with(b"PAR1\x15")
            || sample.bytes.starts_with(b"PAR1") && sample.bytes.contains(&0)
    }

    #[cfg(feature = "parquet")]
    fn read(&self, input: Input, builder: &mut Builder) -> Result<(), ReadError> {
        rows::read_rows(input, builder)
    }

    #[cfg(not(feature = "parquet"))]
    fn read(&self, _: Input, _: &mut Builder) -> Result<(), ReadError> {
        Err(crate::files::content_error::ContentError::FeatureDisabled { feature: "parquet" }
            .into())
    }

    fn class(&self) -> FormatClass {
        FormatClass::Binary
    }
}
