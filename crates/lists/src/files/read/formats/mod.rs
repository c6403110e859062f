//! One module for each input format.

pub mod adblock;
pub mod delimited;
pub mod dnsmasq;
pub mod emule;
pub mod ip_ranges;
pub mod ipset;
pub mod json;
pub mod json_lines;
pub mod line_list;
pub mod misp;
pub mod nftables;
pub mod nginx;
pub mod parquet;
pub mod rpz;
pub mod stix;
pub mod unbound;
pub mod xlsx;
