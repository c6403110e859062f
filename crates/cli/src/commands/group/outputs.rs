//! Opens the files that a member writes, so that a mistake is found before connecting.

use std::path::{Path, PathBuf};

use veilset::Options;
use veilset::lists::{Output, ResultShape};

use crate::args::RunArgs;
use crate::error::{Result, UsageError};
use crate::output::{create_run_output_options, open_output};

pub struct GroupOutputs {
    pub result: Output,
    /// Whether `result` gets only the items that this member lacks.
    pub new_only: bool,
    pub added: Option<Output>,
    pub removed: Option<Output>,
}

impl GroupOutputs {
    /// Opens `--added` and `--removed`, and checks that no output replaces another or a file that
    /// the command reads. Only `result` may replace `--previous`.
    pub fn open(
        args: &RunArgs,
        options: &Options,
        result: Output,
        report: Option<&Output>,
    ) -> Result<Self> {
        let open = |path: &Option<PathBuf>| {
            let output_options = create_run_output_options(args, options);
            let shape = ResultShape::Items(args.input.get_schema());
            path.as_deref().map(|path| open_output(path, output_options, shape)).transpose()
        };
        let (added, removed) = (open(&args.group.added)?, open(&args.group.removed)?);
        let previous = args.group.previous.as_deref().map(|path| ("--previous", path));
        let read_files: Vec<(_, &Path)> =
            args.list_credential_files().chain(args.input.list_files()).chain(previous).collect();
        let mut earlier_outputs = vec![("--output", &result)];
        for (flag, output) in
            [("--report", report), ("--added", added.as_ref()), ("--removed", removed.as_ref())]
        {
            let Some(output) = output else { continue };
            let read_uses =
                read_files.iter().filter(|(_, path)| output.replaces_file(path)).map(|file| file.0);
            let write_uses = earlier_outputs
                .iter()
                .filter(|(_, other)| {
                    output.conflicts_with(other)
                        || flag != "--report" && output.name() == other.name()
                })
                .map(|other| other.0);
            if let Some(first_use) = read_uses.chain(write_uses).next() {
                let file = output.name().to_owned();
                return Err(
                    UsageError::ConflictingUses { file, first_use, second_use: flag }.into()
                );
            }
            earlier_outputs.push((flag, output));
        }
        Ok(Self { result, new_only: args.new_only, added, removed })
    }
}
