//! Channels among 2 to 32 parties.
//!
//! Over a network, [`GroupConfig`] joins the members of a [`GroupFile`]. In one process:
//!
//! ```
//! use veilset_channel::group::{Group, PartyId};
//!
//! let mut groups = Group::create_in_memory(3);
//! groups[0].broadcast(&[7u32])?;
//! assert_eq!(groups[2].channel_mut(PartyId(0)).recv_value::<u32>()?, 7);
//! # Ok::<(), veilset_channel::Error>(())
//! ```

mod channels;
mod config;
mod file;
mod host;

pub use channels::{Group, PartyId};
pub use config::GroupConfig;
pub use file::{GroupFile, GroupFileError, GroupFileProblem};
