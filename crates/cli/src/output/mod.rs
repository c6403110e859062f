//! Opening the outputs of a run.

mod open;

pub use self::open::{create_output_options, create_run_output_options, open_output, open_outputs};
