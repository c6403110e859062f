//! `veilset man`: writes the manual pages, from the same definitions as `--help`.

use std::fs;
use std::path::Path;

use crate::args::build_command;
use crate::error::{Error, Result};

pub fn write_pages(directory: &Path) -> Result<()> {
    fs::create_dir_all(directory)
        .and_then(|()| clap_mangen::generate_to(build_command(), directory))
        .map_err(|error| Error::Path { flag: "the manual pages", path: directory.into(), error })
}
