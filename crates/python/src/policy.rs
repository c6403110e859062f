//! Converts the keywords of release policies, noise and decimal values.

use std::str::FromStr;

use pyo3::prelude::*;
use veilset::lists::parse_amount;
use veilset::{JobError, Options};

use crate::error::{InputError, format_keyword};
use crate::keywords::Keywords;

/// `options`, with these keywords.
pub fn apply_policies(keywords: &Keywords, options: Options) -> PyResult<Options> {
    let decimals = keywords.get_or_default("decimals")?;
    let scale_max_value = |text: String| {
        let amount = parse_amount(&text, decimals).map_err(|cause| {
            InputError::new_err(format!(
                "max_value={text} {}",
                cause.format_message(format_keyword)
            ))
        })?;
        // The library rejects 0 as out of range.
        PyResult::Ok(amount.try_into().unwrap_or(0))
    };
    Ok(Options {
        min_overlap: keywords.get("min_overlap")?,
        max_new: parse_number(keywords, "max_new")?,
        min_peer_items: keywords.get("min_peer_items")?,
        max_peer_items: keywords.get("max_peer_items")?,
        epsilon: parse_number(keywords, "epsilon")?,
        max_value: get_text(keywords, "max_value")?.map(scale_max_value).transpose()?,
        decimals,
        ..options
    })
}

/// The text of a keyword that may be a string or any type of number.
fn get_text(keywords: &Keywords, name: &str) -> PyResult<Option<String>> {
    Ok(keywords.get::<Bound<PyAny>>(name)?.map(|value| value.to_string()))
}

fn parse_number<T: FromStr<Err = JobError>>(
    keywords: &Keywords,
    name: &str,
) -> PyResult<Option<T>> {
    let parsed = get_text(keywords, name)?.map(|text| text.parse()).transpose();
    parsed.map_err(|error: JobError| InputError::new_err(error.format_message(format_keyword)))
}
