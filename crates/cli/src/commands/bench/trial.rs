//! One verified run of two processes.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use veilset::channel::Secret;
use veilset::connection::SECRET_VARIABLE;
use veilset::{Operation, Options, Recipient};

use super::figures::{PartyFigures, RunFigures};
use super::processes::{OwnCommand, Route, run_pair, wrap_error};
use super::sets::Sets;
use super::verify;
use crate::args::{BenchArgs, get_default_recipient};
use crate::commands::serve::{REPORT_FILE, UNION_STEM};
use crate::error::Result;

const INPUT_FILE: &str = "input";
const CLIENT_NAME: &str = "client";

#[derive(Clone, Copy)]
pub struct Trial<'a> {
    args: &'a BenchArgs,
    pub item_counts: [usize; 2],
    pub overlap: f64,
    /// The second side's `--pad-to`.
    pub pad_to: Option<usize>,
    pub route: Route,
}

impl<'a> Trial<'a> {
    pub fn new(args: &'a BenchArgs) -> Self {
        let route = args.link.map_or(Route::Direct, Route::Emulated);
        Self {
            args,
            item_counts: args.get_item_counts(),
            overlap: args.overlap,
            pad_to: None,
            route,
        }
    }

    pub fn run_once(&self, own_command: &OwnCommand) -> Result<RunFigures> {
        let (args, root) = (self.args, tempfile::tempdir().map_err(wrap_error)?);
        let directories = ["first", "second"].map(|side| root.path().join(side));
        let mut sets = Sets::generate(args.get_sample(), self.item_counts, self.overlap);
        // Every row of shares is as wide as the longest item may be.
        sets.has_outlier = args.operation != Operation::Shares;
        (sets.any_key_count, sets.group_count) = (args.match_any, args.group_by);
        let result = args.result.unwrap_or(get_default_recipient(args.operation, Recipient::Me));
        let results = [result, result.to_peer_value()];
        let policies = args.policies.apply_to(Options::new(results[1]));
        let secret = Secret::generate().map_err(wrap_error)?;
        let is_server = |side: usize| args.serve && side == 0;
        let get_path = |side: usize, name: &str| match is_server(side) {
            true => directories[side].join(CLIENT_NAME).join("1").join(name),
            false => directories[side].join(name),
        };
        let output_name = format!("{UNION_STEM}.txt");
        let get_output_path =
            |side: usize| (results[side] != Recipient::Peer).then(|| get_path(side, &output_name));

        let create_command = |side: usize| -> Result<Command> {
            let has_values =
                side == 1 && matches!(args.operation, Operation::Sum | Operation::Shares);
            let input = directories[side].join(INPUT_FILE);
            fs::create_dir(&directories[side]).map_err(wrap_error)?;
            sets.write_list(side, has_values, &input).map_err(wrap_error)?;
            let mut command = own_command.create_command();
            command.env(SECRET_VARIABLE, secret.expose_text());
            command.arg(if is_server(side) { "serve" } else { args.operation.name() }).arg(input);
            if is_server(side) {
                self.add_server_flags(&mut command, &secret, &directories[side])?;
            } else {
                command.args(["--result", results[side].name()]);
                command.arg("--report").arg(get_path(side, REPORT_FILE));
                command
                    .args(get_output_path(side).into_iter().flat_map(|path| ["-o".into(), path]));
            }
            command.args(sets.list_input_flags(has_values));
            command
                .args(self.pad_to.filter(|_| side == 1).map(|count| format!("--pad-to={count}")));
            if side == 1 {
                command.args(args.policies.list_flags());
                // The default would reject small sets and open-bit protocols.
                let has_default =
                    args.operation == Operation::Sum && policies.min_overlap.is_none();
                command.args(has_default.then_some("--min-overlap=0"));
            }
            command.args(args.ipv4_only.then_some("--ipv4-only"));
            add_settings(&mut command, args);
            Ok(command)
        };
        let timing = run_pair([create_command(0)?, create_command(1)?], self.route)?;

        let read_file = |path: PathBuf| fs::read_to_string(path).map_err(wrap_error);
        let outputs =
            (0..2).filter_map(get_output_path).map(read_file).collect::<Result<Vec<_>>>()?;
        if !verify::is_correct(args.operation, &policies, &sets, &outputs) {
            return Err(wrap_error("the result differs from plain set arithmetic"));
        }
        let read_party = |side| -> Result<PartyFigures> {
            serde_json::from_str(&read_file(get_path(side, REPORT_FILE))?).map_err(wrap_error)
        };
        let parties = [read_party(0)?, read_party(1)?];
        Ok(RunFigures { timing, shared_count: sets.get_shared().len(), parties })
    }

    fn add_server_flags(
        &self,
        command: &mut Command,
        secret: &Secret,
        directory: &Path,
    ) -> Result<()> {
        let secrets = directory.join("secrets");
        fs::create_dir(&secrets).map_err(wrap_error)?;
        secret.create_file(secrets.join(CLIENT_NAME)).map_err(wrap_error)?;
        command.arg("--secrets").arg(secrets).arg("--output-dir").arg(directory).arg("--at-once=1");
        command.arg(format!("--batch={}", self.pad_to.unwrap_or(self.item_counts[1])));
        Ok(())
    }
}

/// Adds the flags that every party of a benchmark has.
pub fn add_settings(command: &mut Command, args: &BenchArgs) {
    let BenchArgs { tuning, link, .. } = args;
    command.arg("--measure");
    command.args(["--protocol", &tuning.protocol.0]);
    command.args(["--security", tuning.security.name()]);
    command.args(tuning.post_quantum.then_some("--post-quantum"));
    let bandwidth = tuning.bandwidth.or(link.map(|link| link.bandwidth));
    command.args(bandwidth.map(|bandwidth| format!("--bandwidth={bandwidth}")));
    let round_trip = tuning.round_trip.or(link.map(|link| link.round_trip));
    command.args(round_trip.map(|time| format!("--round-trip={}ms", time.as_millis())));
    command.args(tuning.threads.map(|threads| format!("--threads={threads}")));
    command.args(tuning.memory.map(|bytes| format!("--memory={bytes}")));
}
