//! The flags of groups and of the relay.

use std::path::PathBuf;

use clap::Args;
use veilset::channel::relay::{MAX_MEMBERS, RelayOptions};

pub const UNION_EXAMPLE: &str = "

Example, for each member of a group:
  veilset union ours.txt --kind ip --group group.toml --identity north.key \\
      --relay relay.example:7000 --previous all.txt --output all.txt";

#[derive(Args)]
#[command(next_help_heading = "Group")]
pub struct GroupArgs {
    /// The members' names and public keys, in TOML; replaces --secret and --result
    #[arg(long, value_name = "FILE")]
    pub group: Option<PathBuf>,
    /// This member's file from `veilset keygen` [default: the text in VEILSET_IDENTITY]
    #[arg(long, value_name = "FILE")]
    pub identity: Option<PathBuf>,
    /// Name the list, if the group shares several; only members with the same topic meet
    #[arg(long, value_name = "NAME")]
    pub topic: Option<String>,
    /// The last union, so that only changes cost the full price; may be the same as --output
    #[arg(long, value_name = "FILE")]
    pub previous: Option<PathBuf>,
    /// Write the items that --previous lacks
    #[arg(long, value_name = "FILE", requires = "previous")]
    pub added: Option<PathBuf>,
    /// Write the items of --previous that no member holds any more
    #[arg(long, value_name = "FILE", requires = "previous")]
    pub removed: Option<PathBuf>,
    /// After --wait, run with the members present if they are at least this many [default: all]
    #[arg(long, value_name = "N", requires = "previous", conflicts_with = "with_counts")]
    pub min_members: Option<usize>,
    /// Add a column with the number of members that hold each item; all members must pass this
    #[arg(long)]
    pub with_counts: bool,
}

#[derive(Args)]
pub struct RelayArgs {
    /// The address to listen on, like 0.0.0.0:7000
    #[arg(long, value_name = "ADDRESS")]
    pub listen: String,
    /// Serve only this group, and no two-party run; may be repeated [default: serve anyone]
    #[arg(long, value_name = "FILE")]
    pub group: Vec<PathBuf>,
    /// The limit on simultaneous connections, of which each party uses one
    #[arg(long, value_name = "N", value_parser = parse_max_connections)]
    #[arg(default_value_t = RelayOptions::default().max_connections)]
    pub max_connections: usize,
    /// Do not log runs and dropped connections
    #[arg(long, short)]
    pub quiet: bool,
}

fn parse_max_connections(text: &str) -> Result<usize, &'static str> {
    text.parse().ok().filter(|&count| count >= 2).ok_or("write a number, of at least 2")
}

pub fn parse_member_count(text: &str) -> Result<usize, String> {
    let count = text.parse().ok().filter(|count| (2..=MAX_MEMBERS).contains(count));
    count.ok_or_else(|| format!("write a number from 2 to {MAX_MEMBERS}"))
}
