//! `veilset convert`: reads lists and writes their items in another format, without a peer.

use veilset::lists::{OutputOptions, ResultShape};
use veilset::{Operation, Options, Recipient};

use crate::args::ConvertArgs;
use crate::console::Console;
use crate::error::{Error, Result, UsageError};
use crate::input::Input;
use crate::{output, signal, summary};

pub fn convert_list(args: &ConvertArgs) -> Result<()> {
    let console = Console::new(args.quiet);
    let options =
        Options { subdomains: args.subdomains, memory: args.memory, ..Options::new(Recipient::Me) };
    // The input files remain, so a failed write needs no recovery file.
    let output_options = OutputOptions {
        recovery_directory: None,
        ..output::create_output_options(args.output.output_format, &options)
    };
    let shape = ResultShape::Items(args.input.get_schema());
    let read_files = Vec::from_iter(args.input.list_files());
    let output =
        output::open_outputs(&args.output, Some((output_options, shape)), None, &read_files)?
            .expect("an output is opened for each result");
    if args.keep_rows && !output.format().is_table() {
        let reason = "the output format holds only items";
        return Err(UsageError::InapplicableFlag { flag: "--keep-rows", reason }.into());
    }

    console.show_activity("Reading");
    let mut read_options = args.input.to_read_options(Operation::Union, &options);
    read_options.keep_rows = args.keep_rows;
    if read_options.has_records() {
        let flag = "--match-any, --group-by or a second --value-column";
        return Err(UsageError::InapplicableFlag { flag, reason: "convert writes one list" }.into());
    }
    let input = Input::read(&args.input, &read_options, &options, args.spill_dir.as_deref())?;
    console.clear_progress();
    summary::print_input(&console, &input);

    let (list, output_name) = (&input.list, output.name().to_owned());
    if !args.subdomains && output.format().always_covers_subdomains() {
        veilset::reject_public_suffixes(list)?;
    }
    if args.subdomains || output.format().always_covers_subdomains() {
        summary::warn_of_covered_domains(&console, &input, &[list.into()])?;
    }
    let _guard = output.is_file().then(signal::defer_exit);
    let statistics = output.write_rows(list, list).map_err(Error::Write)?;
    summary::print_write_statistics(&console, &statistics, &output_name);
    Ok(())
}
