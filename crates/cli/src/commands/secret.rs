//! `veilset secret`: generates the secret that authenticates two parties to each other.

use std::path::Path;

use veilset::connection;
use veilset::lists::Output;

use crate::console::Console;
use crate::error::{Error, Result};

pub fn create_secret(file: &Path) -> Result<()> {
    if file == Path::new("-") {
        let text = connection::create_secret(None)?.expose_text();
        let written =
            Output::stdout().write_with(|writer| writeln!(writer, "{}", *text).map(|()| 1));
        return written.map(drop).map_err(Error::Write);
    }
    connection::create_secret(Some(file))?;
    Console::new(false).print_info(format_args!(
        "Wrote {}. Hand it to your partner over a route that you both trust: \
         whoever has it can pose as either side.",
        file.display()
    ));
    Ok(())
}
