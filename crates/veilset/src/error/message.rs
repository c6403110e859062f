//! Messages whose option names each frontend spells in its own way.

pub use veilset_lists::OptionFormatter;

/// Spells an option as the field of `Options` that it is.
pub(crate) fn format_field(name: &str, value: Option<&str>) -> String {
    value.map_or_else(|| name.to_owned(), |value| format!("{name}={value}"))
}

/// Implements `Display` through the type's `format_message`.
macro_rules! display_with_field_names {
    ($($type:ty),+) => {$(
        impl std::fmt::Display for $type {
            fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                formatter.write_str(&self.format_message($crate::error::message::format_field))
            }
        }
    )+};
}
pub(crate) use display_with_field_names;

/// Such as `1 network` or `4 networks`.
pub(crate) fn format_count(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// The memory that a plan needs, and the limit that it exceeds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct MemoryShortage {
    /// The estimated requirement.
    pub required_bytes: u64,
    /// The limit.
    pub limit_bytes: u64,
    /// Why the run cannot be split into shards, if it cannot.
    pub obstacle: Option<ShardingObstacle>,
}

/// Why a run cannot be split into shards.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ShardingObstacle {
    /// Entries cover other entries, which may hash to any shard.
    Covering,
    /// The records have several keys, several values or groups.
    Records,
    /// The protocol with this name does not support shards.
    Protocol(&'static str),
}

impl MemoryShortage {
    /// `limit_name` names the option that sets the limit.
    pub(crate) fn format_with_limit(&self, limit_name: &str) -> String {
        let obstacle = match self.obstacle {
            Some(ShardingObstacle::Covering) => {
                " (entries that cover others cannot be sharded)".to_owned()
            }
            Some(ShardingObstacle::Records) => {
                " (records with several keys, several values or groups cannot be sharded)"
                    .to_owned()
            }
            Some(ShardingObstacle::Protocol(name)) => {
                format!(" (protocol {name} cannot be sharded)")
            }
            None => String::new(),
        };
        format!(
            "the run needs about {} MiB of memory{obstacle}, and {limit_name} allows {} MiB",
            self.required_bytes.div_ceil(1 << 20),
            self.limit_bytes >> 20
        )
    }
}
