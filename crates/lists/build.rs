//! Extracts the few fields of each numbering plan that `canonical/phone.rs` uses.
//!
//! At run time, `phonenumber` would parse thousands of patterns on its first use, and it would add
//! a second regex parser and all of Unicode's tables to the executable.

use std::path::PathBuf;
use std::{env, fs, io};

use phonenumber::Metadata;
use phonenumber::metadata::DATABASE;

/// The Rust expression of the `RegionMetadata` for `region`.
fn format_region(region: &Metadata) -> String {
    let (id, country_code) = (region.id(), region.country_code());
    let number = region.descriptors().general().national_number().as_str();
    let international_prefix = region.international_prefix().map(|regex| regex.as_str());
    let trunk_prefix = region.national_prefix_for_parsing().map(|regex| regex.as_str());
    let trunk_prefix = trunk_prefix.or(region.national_prefix());
    let replacement = region.national_prefix_transform_rule();
    format!(
        "RegionMetadata {{ id: {id:?}, country_code: {country_code}, number: {number:?}, \
         international_prefix: {international_prefix:?}, trunk_prefix: {trunk_prefix:?}, \
         replacement: {replacement:?} }},\n"
    )
}

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    // `by_code` lists a code's main region first.
    let regions = (0..1000u16).filter_map(|code| DATABASE.by_code(&code)).flatten();
    let table = format!("&[\n{}]", String::from_iter(regions.map(format_region)));
    let output_directory = PathBuf::from(env::var_os("OUT_DIR").expect("Cargo sets OUT_DIR"));
    fs::write(output_directory.join("phone_regions.rs"), table)
}
