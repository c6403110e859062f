//! The flags of `serve`.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use veilset::lists::OutputFormat;

use super::flags::{InputArgs, SettingArgs};
use super::values;

pub const EXAMPLE: &str = "\
Example, for the server and for each client:
  veilset secret secrets/south.secret
  veilset serve ours.txt --kind ip --batch 1024 \\
      --secrets secrets --output-dir results --listen 0.0.0.0:7000
  veilset union theirs.txt --kind ip --result peer \\
      --secret south.secret --connect server.example:7000";

#[derive(Args)]
#[command(mut_arg("value_column", |arg| arg.hide(true)))]
#[command(mut_arg("match_any", |arg| arg.hide(true)))]
#[command(mut_arg("group_by", |arg| arg.hide(true)))]
#[command(mut_arg("decimals", |arg| arg.hide(true)))]
#[command(mut_arg("max_new", |arg| arg.hide(true)))]
#[command(mut_arg("epsilon", |arg| arg.hide(true)))]
#[command(mut_arg("max_value", |arg| arg.hide(true)))]
#[command(mut_arg("spill_dir", |arg| arg.hide(true)))]
#[command(mut_arg("memory", |arg| arg.help(
    "The most memory that all runs together may need [default: three quarters of what is available]"
)))]
pub struct ServeArgs {
    /// Wait for clients at an address like 0.0.0.0:7000
    #[arg(long, value_name = "ADDRESS")]
    pub listen: String,
    /// A directory with a secret for each client, in NAME.secret; each is good for one run
    #[arg(long, value_name = "DIRECTORY")]
    pub secrets: PathBuf,
    /// Each run's result and report go to a new directory NAME/NUMBER in this one
    #[arg(long, value_name = "DIRECTORY")]
    pub output_dir: PathBuf,
    /// The most items that a client may have; each pads to this number
    #[arg(long, value_name = "N", value_parser = values::parse_count)]
    pub batch: usize,
    /// The most runs at a time; further clients wait in a queue
    #[arg(long, default_value = "4", value_name = "N")]
    pub at_once: NonZeroUsize,
    /// Stop a run that has taken this long
    #[arg(long, default_value = "1h", value_name = "TIME", value_parser = values::parse_deadline)]
    pub deadline: Duration,
    /// Give up on a link that is silent for this long
    #[arg(long, default_value = "30s", value_name = "TIME", value_parser = values::parse_duration)]
    pub timeout: Duration,
    /// The results' format, which also gives their extension [default: lines]
    #[arg(long, value_name = "FORMAT", ignore_case = true, value_parser = values::create_output_format_parser())]
    pub output_format: Option<OutputFormat>,
    /// Write only what the client added
    #[arg(long)]
    pub new_only: bool,
    /// Print only warnings and errors
    #[arg(long, short)]
    pub quiet: bool,
    /// For bench: add figures to the reports that differ between equal runs
    #[arg(long, hide = true)]
    pub measure: bool,
    #[command(flatten)]
    pub input: InputArgs,
    #[command(flatten)]
    pub settings: SettingArgs,
}
