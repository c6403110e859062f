//! The flags, and their translation into the libraries' options.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::{ArgGroup, Args};
use veilset::channel::{self, Bandwidth, Proxy};
use veilset::connection::{ConnectionConfig, GroupSource, IdentitySource, SecretSource};
use veilset::lists::{
    Column, DuplicateKeyPolicy, Encoding, Filter, InputFormat, Kind, OutputFormat, ReadOptions,
    Schema,
};
use veilset::{Operation, Options, Recipient, Security};

use super::group::GroupArgs;
use super::matching::MatchArgs;
use super::policy::PolicyArgs;
use super::values::{self, ProtocolChoice, create_choice_parser};
use crate::error::{Result, UsageError};

#[derive(Args)]
pub struct RunArgs {
    /// Who gets the result: me goes with peer on the other side, and both with both
    #[arg(long, value_name = "WHO", value_parser = values::create_recipient_parser())]
    #[arg(required_unless_present = "group")]
    pub result: Option<Recipient>,
    #[command(flatten)]
    pub output: OutputArgs,
    /// Write only what the peer added
    #[arg(long)]
    pub new_only: bool,
    /// Write a record of the run as JSON, also if it fails
    #[arg(long, value_name = "FILE")]
    pub report: Option<PathBuf>,
    /// Print only warnings and errors
    #[arg(long, short)]
    pub quiet: bool,
    /// For bench: add figures to the report that differ between equal runs
    #[arg(long, hide = true, requires = "report")]
    pub measure: bool,
    #[command(flatten)]
    pub input: InputArgs,
    #[command(flatten)]
    pub connection: ConnectionArgs,
    #[command(flatten)]
    pub group: GroupArgs,
    #[command(flatten)]
    pub settings: SettingArgs,
}

impl RunArgs {
    /// The files that hold credentials, each with its flag.
    pub fn list_credential_files(&self) -> impl Iterator<Item = (&'static str, &Path)> {
        let group_files = [("--group", &self.group.group), ("--identity", &self.group.identity)];
        let group_files =
            group_files.into_iter().filter_map(|(flag, path)| Some((flag, path.as_deref()?)));
        self.connection.list_files().chain(group_files)
    }

    pub fn to_connection_config(&self) -> Result<ConnectionConfig> {
        Ok(ConnectionConfig {
            group: self.group.group.clone().map(GroupSource::File),
            identity: self.group.identity.clone().map(IdentitySource::File),
            min_members: self.group.min_members,
            topic: self.group.topic.clone(),
            ..self.connection.to_config()?
        })
    }
}

#[derive(Args)]
pub struct OutputArgs {
    /// Where to write the result; a final .gz compresses it [default: standard output]
    #[arg(long, short, value_name = "FILE")]
    pub output: Option<PathBuf>,
    /// The result's format [default: by the extension of --output, or else lines]
    #[arg(long, value_name = "FORMAT", ignore_case = true, value_parser = values::create_output_format_parser())]
    pub output_format: Option<OutputFormat>,
}

#[derive(Args)]
#[command(mut_arg("value_column", |arg| arg.hide(true)))]
#[command(mut_arg("match_any", |arg| arg.hide(true)))]
#[command(mut_arg("group_by", |arg| arg.hide(true)))]
pub struct ConvertArgs {
    #[command(flatten)]
    pub output: OutputArgs,
    /// Write a table's whole rows, and not only its keys
    #[arg(long)]
    pub keep_rows: bool,
    /// Let a domain cover the names under it
    #[arg(long)]
    pub subdomains: bool,
    /// The most memory to use, like 2GiB [default: three quarters of what is available]
    #[arg(long, value_name = "SIZE", value_parser = values::parse_memory)]
    pub memory: Option<u64>,
    /// Where to keep, encrypted, what does not fit in memory [default: the temporary directory]
    #[arg(long, value_name = "DIRECTORY")]
    pub spill_dir: Option<PathBuf>,
    /// Print only warnings and errors
    #[arg(long, short)]
    pub quiet: bool,
    #[command(flatten)]
    pub input: InputArgs,
}

#[derive(Args)]
pub struct CheckArgs {
    /// The operation to check the list for
    #[arg(long, default_value = "union", value_parser = values::create_operation_parser())]
    pub operation: Operation,
    /// Who would get the result [default: peer; both for shares and id]
    #[arg(long, value_name = "WHO", value_parser = values::create_recipient_parser())]
    pub result: Option<Recipient>,
    /// The peer's number of items [default: as many as here]
    #[arg(long, value_name = "N", value_parser = values::parse_count)]
    pub peer_items: Option<usize>,
    #[command(flatten)]
    pub input: InputArgs,
    #[command(flatten)]
    pub settings: SettingArgs,
}

#[derive(Args)]
#[command(next_help_heading = "Input")]
pub struct InputArgs {
    /// Lists or tables, which may be compressed; - is standard input
    #[arg(required = true, value_name = "FILE")]
    pub files: Vec<PathBuf>,
    /// What the items are
    #[arg(long, ignore_case = true, value_parser = create_choice_parser::<Kind>(Kind::ALL.map(Kind::name)))]
    #[arg(required_unless_present = "match_any")]
    kind: Option<Kind>,
    /// The key's column, by header name or number from 1; repeat it for a compound key
    #[arg(long)]
    column: Vec<Column>,
    /// The column of numbers to add up or share, on one side only; a sum takes several
    #[arg(long, value_name = "COLUMN")]
    value_column: Vec<Column>,
    #[command(flatten)]
    matching: MatchArgs,
    /// Keep only the rows that match, with =, !=, <, <=, > or >=; may be repeated
    #[arg(long = "where", value_name = "COLUMN=VALUE")]
    filters: Vec<Filter>,
    /// Tables have a header, where their rows do not show it
    #[arg(long, conflicts_with = "no_header")]
    header: bool,
    /// Tables have no header
    #[arg(long)]
    no_header: bool,
    /// The format of the input [default: by extension or syntax]
    #[arg(long, value_parser = create_choice_parser::<InputFormat>(InputFormat::list_names()))]
    format: Option<InputFormat>,
    /// The worksheet of an Excel workbook, by name or number from 1
    #[arg(long, value_name = "NAME")]
    sheet: Option<String>,
    /// The encoding of text without a byte order mark, like windows-1252 [default: utf-8]
    #[arg(long, value_name = "NAME")]
    encoding: Option<Encoding>,
    /// Leave out bad lines, which otherwise stop the run before it connects
    #[arg(long)]
    skip_invalid: bool,
    /// An allowlist to subtract from the input and from the result; may be repeated
    #[arg(long, value_name = "FILE")]
    pub exclude: Vec<PathBuf>,
}

impl InputArgs {
    pub fn get_schema(&self) -> Schema {
        self.to_key_options().schema()
    }

    /// The options that say what a row's key is.
    fn to_key_options(&self) -> ReadOptions {
        // Without --kind, --match-any gives the kinds.
        let defaults = ReadOptions::new(self.kind.unwrap_or(Kind::Text));
        self.matching.apply_to(ReadOptions { columns: self.column.clone(), ..defaults })
    }

    /// The files to read, each with its use.
    pub fn list_files(&self) -> impl Iterator<Item = (&'static str, &Path)> {
        let inputs = self.files.iter().map(|path| ("an input", path.as_path()));
        inputs.chain(self.exclude.iter().map(|path| ("--exclude", path.as_path())))
    }

    /// Keeps a secret or a private key from being sent as items.
    pub fn reject_credential_files(&self, credentials: &[(&'static str, &Path)]) -> Result<()> {
        let resolve = |path: &Path| path.canonicalize().ok().filter(|path| path.is_file());
        for &(first_use, path) in credentials {
            let Some(path) = resolve(path) else { continue };
            if let Some(file) = self.files.iter().find(|file| resolve(file).as_ref() == Some(&path))
            {
                let file = file.display().to_string();
                return Err(UsageError::ConflictingUses {
                    file,
                    first_use,
                    second_use: "an input",
                }
                .into());
            }
        }
        Ok(())
    }

    pub fn to_read_options(&self, operation: Operation, options: &Options) -> ReadOptions {
        ReadOptions {
            value_column: self.value_column.first().cloned(),
            extra_value_columns: self.value_column.iter().skip(1).cloned().collect(),
            filters: self.filters.clone(),
            header: (self.header || self.no_header).then_some(self.header),
            format: self.format,
            sheet: self.sheet.clone(),
            encoding: self.encoding,
            subdomains: options.subdomains,
            decimals: options.decimals,
            skip_invalid: self.skip_invalid,
            keep_rows: operation.selects_rows(),
            duplicate_keys: match operation {
                Operation::Id => DuplicateKeyPolicy::RequireIdenticalRows,
                _ => DuplicateKeyPolicy::Merge,
            },
            ..self.to_key_options()
        }
    }
}

#[derive(Args)]
#[command(next_help_heading = "Connection")]
#[command(group(ArgGroup::new("endpoint").required(true).args(["listen", "connect", "relay"])))]
pub struct ConnectionArgs {
    /// Wait for the peer at an address like 0.0.0.0:7000, for one run
    #[arg(long, value_name = "ADDRESS")]
    listen: Option<String>,
    /// Connect to the peer at an address like host:7000, until it answers
    #[arg(long, value_name = "ADDRESS")]
    pub connect: Option<String>,
    /// Reach the other parties through the `veilset relay` at this address
    #[arg(long, value_name = "ADDRESS")]
    pub relay: Option<String>,
    /// The file from `veilset secret` [default: the text in VEILSET_SECRET]
    #[arg(long, value_name = "FILE")]
    secret: Option<PathBuf>,
    /// In place of a secret: this side's certificate chain, in PEM
    #[arg(long, value_name = "FILE")]
    cert: Option<PathBuf>,
    /// That certificate's private key
    #[arg(long, value_name = "FILE")]
    key: Option<PathBuf>,
    /// The authorities that may certify the peer
    #[arg(long, value_name = "FILE")]
    ca: Option<PathBuf>,
    /// The name on the peer's certificate
    #[arg(long, value_name = "NAME")]
    peer_name: Option<String>,
    /// Connect through an HTTP proxy like http://user:password@host:3128 [default: HTTPS_PROXY]
    #[arg(long, value_name = "URL")]
    proxy: Option<String>,
    /// Give up on a link that is silent for this long [default: 30s]
    #[arg(long, value_name = "TIME", value_parser = values::parse_duration)]
    timeout: Option<Duration>,
    /// Give up if the peer has not connected by then [default: --timeout if given, or 10m]
    #[arg(long, value_name = "TIME", value_parser = values::parse_duration)]
    wait: Option<Duration>,
}

impl ConnectionArgs {
    /// The files that hold credentials, each with its flag.
    fn list_files(&self) -> impl Iterator<Item = (&'static str, &Path)> {
        [
            ("--secret", &self.secret),
            ("--cert", &self.cert),
            ("--key", &self.key),
            ("--ca", &self.ca),
        ]
        .into_iter()
        .filter_map(|(flag, path)| Some((flag, path.as_deref()?)))
    }

    fn to_config(&self) -> Result<ConnectionConfig> {
        // clap would echo an invalid value, with its password.
        let proxy = self.proxy.as_deref().map(str::parse::<Proxy>).transpose();
        Ok(ConnectionConfig {
            listen: self.listen.clone(),
            connect: self.connect.clone(),
            relay: self.relay.clone(),
            proxy: proxy.map_err(channel::Error::from)?,
            secret: self.secret.clone().map(SecretSource::File),
            cert: self.cert.clone(),
            key: self.key.clone(),
            ca: self.ca.clone(),
            peer_name: self.peer_name.clone(),
            timeout: self.timeout,
            wait: self.wait,
            ..ConnectionConfig::default()
        })
    }
}

#[derive(Args)]
#[command(next_help_heading = "Settings")]
pub struct SettingArgs {
    /// Announce this many items, to hide the true number
    #[arg(long, value_name = "N", value_parser = values::parse_count)]
    pad_to: Option<usize>,
    /// A public bound on the items' mean length, for a list that the kind's default does not fit
    #[arg(long, value_name = "BYTES")]
    mean_item_bytes: Option<usize>,
    /// Let a domain cover the names under it; both sides must pass this
    #[arg(long)]
    subdomains: bool,
    /// With --subdomains, a public bound on the labels of the receiver's domains [default: 16]
    #[arg(long, value_name = "N")]
    max_labels: Option<usize>,
    /// Announce that this list of addresses or networks has no IPv6, for a cheaper run
    #[arg(long)]
    ipv4_only: bool,
    /// Leave out the peer's networks whose prefix is shorter than this; 0 accepts any coverage
    #[arg(long, value_name = "LENGTH")]
    widest: Option<u8>,
    /// Where to keep, encrypted, what does not fit in memory [default: the temporary directory]
    #[arg(long, value_name = "DIRECTORY")]
    pub spill_dir: Option<PathBuf>,
    #[command(flatten)]
    pub tuning: TuningArgs,
    #[command(flatten)]
    policies: PolicyArgs,
}

impl SettingArgs {
    pub fn to_options(&self, result: Recipient) -> Options {
        let defaults = self.policies.apply_to(Options::new(result));
        Options {
            protocol: self.tuning.protocol.to_protocol(),
            bandwidth: self.tuning.bandwidth.unwrap_or(defaults.bandwidth),
            round_trip: self.tuning.round_trip,
            security: self.tuning.security,
            post_quantum: self.tuning.post_quantum,
            pad_to: self.pad_to,
            mean_item_bytes: self.mean_item_bytes,
            subdomains: self.subdomains,
            max_labels: self.max_labels,
            ipv4_only: self.ipv4_only,
            widest: self.widest,
            threads: self.tuning.threads,
            memory: self.tuning.memory,
            ..defaults
        }
    }
}

/// `--result` where it may be left out: `usual`, unless the operation gives both sides a result.
pub fn get_default_recipient(operation: Operation, usual: Recipient) -> Recipient {
    if operation.is_mutual() { Recipient::Both } else { usual }
}

/// The settings that never change a result.
#[derive(Args)]
pub struct TuningArgs {
    /// auto picks the fastest that is all or nothing; both sides must name any other
    #[arg(long, default_value = "auto", value_name = "NAME", value_parser = values::create_protocol_parser())]
    pub protocol: ProtocolChoice,
    /// The peer to be secure against; the stronger of the two sides' values applies
    #[arg(long, default_value_t, value_name = "MODEL")]
    #[arg(value_parser = create_choice_parser::<Security>(Security::ALL.iter().map(|model| model.name())))]
    pub security: Security,
    /// Let nothing rest on an elliptic curve alone; applies if any side passes it
    #[arg(long)]
    pub post_quantum: bool,
    /// The link's speed, like 100mbit, which tells auto what a byte costs [default: 1gbit]
    #[arg(long, value_name = "RATE")]
    pub bandwidth: Option<Bandwidth>,
    /// The link's round-trip time, like 80ms, for auto [default: 50ms under 1gbit, or else 1ms]
    #[arg(long, value_name = "TIME", value_parser = values::parse_duration)]
    pub round_trip: Option<Duration>,
    /// Threads to compute on [default: one for each core]
    #[arg(long, value_name = "N", value_parser = values::parse_threads)]
    pub threads: Option<NonZeroUsize>,
    /// The most memory that a run may need, like 2GiB [default: three quarters of what is available]
    #[arg(long, value_name = "SIZE", value_parser = values::parse_memory)]
    pub memory: Option<u64>,
}
