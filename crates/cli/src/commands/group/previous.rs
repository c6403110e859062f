//! Reads `--previous`: a file that an earlier run wrote.

use std::path::Path;

use veilset::lists::{AnyList, FileError, ReadOptions, Source, read_list, read_list_with_limit};
use veilset::{ErrorClass, Options};

use crate::args::RunArgs;
use crate::console::Console;
use crate::error::{Error, Result};
use crate::input::Input;

/// Returns the items in `path`. If it is missing or invalid, the list is empty, so that this member
/// still takes part and all members run in full.
pub fn read_previous(
    path: &Path,
    args: &RunArgs,
    options: &Options,
    input: &Input,
    console: &Console,
) -> Result<AnyList> {
    let read_options = create_read_options(path, args, options.subdomains);
    match read_list_with_limit([path], &read_options, options.get_read_memory_limit(), &input.spill)
    {
        Ok(list) => {
            list.statistics()
                .iter()
                .for_each(|statistics| console.print_info(format_args!("Read {statistics}")));
            return Ok(list);
        }
        // The members report together which of them lack the file.
        Err(FileError::Read { error, .. }) if error.kind() == std::io::ErrorKind::NotFound => {}
        Err(error) => match Error::from(error) {
            error if error.class() == ErrorClass::Local => return Err(error),
            error => console.print_warning(format_args!("ignoring --previous: {error}")),
        },
    }
    Ok(AnyList::Memory(read_list(Vec::<Source>::new(), &read_options)?))
}

/// The flags that describe the inputs do not apply, since the file has the layout of an output.
fn create_read_options(path: &Path, args: &RunArgs, subdomains: bool) -> ReadOptions {
    let (format, has_counts) = (args.output.output_format, args.group.with_counts);
    let schema = args.input.get_schema();
    ReadOptions { subdomains, ..ReadOptions::for_output(path, format, schema, has_counts) }
}
