//! The command, as real processes on loopback.
#![cfg(unix)]

mod convert;
mod durability;
mod failures;
mod groups;
mod large;
mod lost_results;
mod matching;
mod mentions;
mod network;
mod policies;
mod real_lists;
mod relay;
mod results;
mod serve;
mod stored_formats;
mod support;
mod timing;
mod transcripts;
