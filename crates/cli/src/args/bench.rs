//! The flags of `bench`.

use std::num::NonZeroUsize;

use clap::Args;
use veilset::channel::LinkProfile;
use veilset::lists::{Kind, MAX_GROUPS, MAX_RECORD_COLUMNS};
use veilset::{Operation, Recipient};

use super::flags::TuningArgs;
use super::group::parse_member_count;
use super::policy::PolicyArgs;
use super::values;

/// The kinds that the benchmark can generate.
#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Sample {
    /// 128-bit items
    Md5,
    /// IPv6 addresses
    Ip,
    /// The same, tested for covering
    Cidr,
    /// IPv4 addresses
    Ipv4,
    /// Names of 32 bytes
    Domain,
    /// URLs of 45 to 172 bytes, and one of 8 KB on the second side, except for shares
    Url,
}

impl Sample {
    pub fn to_kind(self) -> Kind {
        match self {
            Self::Md5 => Kind::Md5,
            Self::Ip | Self::Ipv4 => Kind::Ip,
            Self::Cidr => Kind::Cidr,
            Self::Domain => Kind::Domain,
            Self::Url => Kind::Url,
        }
    }
}

#[derive(Args)]
#[command(mut_arg("decimals", |arg| arg.hide(true).conflicts_with("operation")))]
#[command(mut_arg("min_overlap", |arg| arg.help(
    "Release only if at least this many items are shared; the second side sets each policy"
)))]
pub struct BenchArgs {
    /// The operation to time
    #[arg(long, default_value = "union", value_parser = values::create_operation_parser())]
    pub operation: Operation,
    /// The first side's items, like 1000000 or 2^20 [default: 2^20; 2^19 with --leaks]
    #[arg(long, value_name = "N", value_parser = values::parse_count)]
    pub items: Option<usize>,
    /// The second side's items; it has the values of a sum [default: as many as the first]
    #[arg(long, value_name = "N", value_parser = values::parse_count)]
    pub peer_items: Option<usize>,
    /// The first side's --result [default: me; both for shares and id]
    #[arg(long, value_name = "WHO", value_parser = values::create_recipient_parser())]
    pub result: Option<Recipient>,
    /// The share of the smaller set that is in both
    #[arg(long, default_value = "50%", value_name = "SHARE", value_parser = values::parse_fraction)]
    pub overlap: f64,
    /// What the items are [default: md5; domain with --leaks]
    #[arg(long)]
    pub kind: Option<Sample>,
    /// With --kind ipv4, let both sides announce that they have no IPv6
    #[arg(long, requires = "kind", conflicts_with = "members")]
    pub ipv4_only: bool,
    /// Shape the link to a rate and a round trip, like 100mbit,80ms; these are also auto's defaults
    #[arg(long, value_name = "RATE,DELAY")]
    pub link: Option<LinkProfile>,
    /// Run this often, on fresh sets, and show the run of median time [default: 1; 5 with --leaks]
    #[arg(long, value_name = "N")]
    pub runs: Option<NonZeroUsize>,
    /// Time the whole processes, file to file, in place of handshake to result
    #[arg(long)]
    pub files: bool,
    /// Time one client of a server that has read and prepared the first side's list
    #[arg(long, conflicts_with_all = ["operation", "result"])]
    pub serve: bool,
    /// Measure whether a clock shows the overlap, or the size of a padded list
    #[arg(long, conflicts_with_all = ["peer_items", "overlap", "link", "files"])]
    pub leaks: bool,
    /// Time a group of this many members, each with --items, through a relay and file to file
    #[arg(long, value_name = "N", value_parser = parse_member_count)]
    #[arg(conflicts_with_all = ["peer_items", "result", "serve", "leaks"])]
    pub members: Option<usize>,
    /// With --members, time an update with --previous after replacing this share of each list
    #[arg(long, value_name = "SHARE", value_parser = values::parse_fraction, requires = "members")]
    pub replace: Option<f64>,
    /// Give each row this many keys, and match by any of them
    #[arg(long, value_name = "KEYS", conflicts_with_all = ["kind", "serve", "leaks", "members"])]
    #[arg(value_parser = clap::value_parser!(u8).range(1..=MAX_RECORD_COLUMNS as i64))]
    pub match_any: Option<u8>,
    /// Spread the values of a sum over this many groups
    #[arg(long, value_name = "GROUPS", conflicts_with_all = ["serve", "leaks", "members"])]
    #[arg(value_parser = clap::value_parser!(u16).range(1..=MAX_GROUPS as i64))]
    pub group_by: Option<u16>,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub tuning: TuningArgs,
    #[command(flatten)]
    pub policies: PolicyArgs,
}

impl BenchArgs {
    pub fn get_item_counts(&self) -> [usize; 2] {
        let item_count = self.items.unwrap_or(if self.leaks { 1 << 19 } else { 1 << 20 });
        [item_count, self.peer_items.unwrap_or(item_count)]
    }

    pub fn get_sample(&self) -> Sample {
        self.kind.unwrap_or(if self.leaks { Sample::Domain } else { Sample::Md5 })
    }

    pub fn get_run_count(&self) -> usize {
        self.runs.map_or(if self.leaks { 5 } else { 1 }, NonZeroUsize::get)
    }
}
