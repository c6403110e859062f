//! The transports that carry a channel's frames, and the link emulator for benchmarks.

pub(crate) mod emulator;
pub(crate) mod memory;
pub(crate) mod socket;
pub(crate) mod stream;
