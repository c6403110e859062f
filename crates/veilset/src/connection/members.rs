//! Loads a member's identity and its group.

use std::path::PathBuf;

use veilset_channel::group::{GroupConfig, GroupFile};
use veilset_channel::{self as channel, Identity};

use crate::error::{ConnectionError, Result};

/// Where the list of a group's members is.
#[derive(Clone, Debug)]
pub enum GroupSource {
    /// In this file.
    File(PathBuf),
    /// In memory.
    Value(GroupFile),
}

/// Where a member's private key is.
#[derive(Clone, Debug)]
pub enum IdentitySource {
    /// In this file.
    File(PathBuf),
    /// In memory.
    Value(Identity),
}

/// Without an `identity`, it reads [`IDENTITY_VARIABLE`](channel::IDENTITY_VARIABLE).
pub(super) fn load_group_config(
    group: &GroupSource,
    identity: Option<&IdentitySource>,
    min_members: Option<usize>,
) -> Result<GroupConfig> {
    let file = match group {
        GroupSource::File(path) => {
            GroupFile::read_file(path).map_err(ConnectionError::GroupFile)?
        }
        GroupSource::Value(file) => file.clone(),
    };
    let identity = match identity {
        Some(IdentitySource::File(path)) => Identity::read_file(path).map(Some),
        Some(IdentitySource::Value(identity)) => Ok(Some(identity.clone())),
        None => Identity::from_environment(),
    };
    let identity =
        identity.map_err(ConnectionError::Identity)?.ok_or(ConnectionError::MissingIdentity)?;
    Ok(GroupConfig::new(file, identity, min_members).map_err(channel::Error::from)?)
}
