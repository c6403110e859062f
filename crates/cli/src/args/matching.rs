//! The flags that say how rows match and are grouped.

use clap::Args;
use veilset::lists::{Column, KeyHash, MatchKey, ReadOptions, Region};

#[derive(Args)]
pub struct MatchArgs {
    /// In place of --kind and --column, repeated: a row matches if any of its keys does
    #[arg(long, value_name = "KIND=COLUMN", conflicts_with_all = ["kind", "column", "subdomains"])]
    pub match_any: Vec<MatchKey>,
    /// The country of telephone numbers that have no country code, like GB
    #[arg(long, value_name = "CODE")]
    region: Option<Region>,
    /// Hash each normalised key with sha256, to meet a peer that passes --kind sha256
    #[arg(long, value_name = "NAME")]
    hash: Option<KeyHash>,
    /// With --value-column, give a line of totals for each label in this column
    #[arg(long, value_name = "COLUMN")]
    group_by: Option<Column>,
}

impl MatchArgs {
    /// `options`, with these flags.
    pub fn apply_to(&self, options: ReadOptions) -> ReadOptions {
        let (region, group_by) = (self.region.clone(), self.group_by.clone());
        ReadOptions { region, hash: self.hash, group_by, ..options }.with_match_any(&self.match_any)
    }
}
