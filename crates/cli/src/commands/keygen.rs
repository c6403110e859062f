//! `veilset keygen`: generates the key with which a member authenticates to its group.

use std::path::Path;

use veilset::ConnectionError;
use veilset::channel::Identity;

use crate::console::{Console, print_stdout};
use crate::error::{Result, UsageError};

pub fn create_identity(path: &Path) -> Result<()> {
    if path == Path::new("-") {
        let reason = "the private key goes to a file, and the public key to standard output";
        return Err(UsageError::InapplicableFlag { flag: "-", reason }.into());
    }
    let identity = Identity::generate()
        .and_then(|identity| identity.create_file(path).map(|()| identity))
        .map_err(|error| veilset::Error::from(ConnectionError::Identity(error)))?;
    Console::new(false).print_info(format_args!(
        "Wrote the private key to {}; do not share it. Send the public key to whoever keeps the \
         group file.",
        path.display()
    ));
    print_stdout(format!("{}\n", identity.public_key()))
}
