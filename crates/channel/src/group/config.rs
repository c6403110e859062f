//! Joins a group over the network.

use std::fmt::Display;

use aws_lc_rs::digest::{Context, SHA256};

use super::channels::{Group, PartyId};
use super::file::GroupFile;
use super::host::HostedRelay;
use crate::error::{ConfigError, Error, MemberFault, Result};
use crate::identity::Identity;
use crate::meter::MeterRecorder;
use crate::net::listen::Listener;
use crate::net::options::{ConnectionOptions, WaitTimer};
use crate::net::proxy::Proxy;
use crate::relay::client::JoinRequest;
use crate::relay::hello::{Claim, TopicDigest};
use crate::relay::multiplexer::open_channels;
use crate::tls::config::create_raw_key;
use crate::tls::credentials::Credentials;

type RosterDigest = [u8; 32];

/// One member's settings for joining a group.
#[derive(Clone, Debug)]
pub struct GroupConfig {
    file: GroupFile,
    identity: Identity,
    own_index: u8,
    min_members: u8,
    topic: TopicDigest,
}

impl GroupConfig {
    /// Checks that `identity` is a member of `file`.
    ///
    /// A run starts when all members are present or, once a member's wait times out, with those
    /// present if they are at least each one's `min_members`. The default requires all members.
    pub fn new(
        file: GroupFile,
        identity: Identity,
        min_members: Option<usize>,
    ) -> Result<Self, ConfigError> {
        let (public_key, member_count) = (identity.public_key(), file.names().len());
        let Ok(own_index) = file.public_keys().binary_search(&public_key) else {
            return Err(ConfigError::NotAMember { public_key: public_key.to_string() });
        };
        let min_members = min_members.unwrap_or(member_count);
        if !(2..=member_count).contains(&min_members) {
            return Err(ConfigError::InvalidMinMembers { min_members, member_count });
        }
        Ok(Self {
            file,
            identity,
            own_index: own_index as u8,
            min_members: min_members as u8,
            topic: hash_topic(""),
        })
    }

    /// Meets only members with the same `topic`, so that a group can run several jobs at once. The
    /// default is the empty topic.
    #[must_use]
    pub fn with_topic(self, topic: &str) -> Self {
        Self { topic: hash_topic(topic), ..self }
    }

    /// The group's members.
    pub fn group_file(&self) -> &GroupFile {
        &self.file
    }

    /// This member's name.
    pub fn own_name(&self) -> &str {
        &self.file.names()[usize::from(self.own_index)]
    }

    /// Joins the group through the relay, or the [listening](Self::listen) member, at `address`.
    pub fn connect(&self, address: impl Display, options: &ConnectionOptions) -> Result<Group> {
        let address = address.to_string();
        self.join_run(&address, options.select_proxy(&address)?, options, None)
    }

    /// Joins the group, and forwards the other members' traffic on `listener` until they finish.
    pub fn listen(&self, listener: Listener, options: &ConnectionOptions) -> Result<Group> {
        let relay = HostedRelay::start(listener, self.file.public_keys(), self.own_index, options)?;
        self.join_run(&relay.local_address.to_string(), None, options, Some(relay))
    }

    fn join_run(
        &self,
        address: &str,
        proxy: Option<Proxy>,
        options: &ConnectionOptions,
        hosted_relay: Option<HostedRelay>,
    ) -> Result<Group> {
        let (names, keys) = (self.file.names(), self.file.public_keys());
        let key = create_raw_key(&self.identity.derive_signing_seed());
        let claim = Claim::Group {
            keys: keys.into(),
            topic: self.topic,
            own_index: self.own_index,
            min_members: self.min_members,
        };
        let request =
            JoinRequest { address, proxy, claim, key: key.clone(), member_names: names, options };
        let (connection, roster) = request.wait_for_run(&mut WaitTimer::start(options, address))?;

        let get_credentials = |index: usize| Credentials::from_identity_key(&key, &keys[index]);
        let channels = open_channels(
            connection,
            &roster,
            names,
            get_credentials,
            &options.cancellation_token,
        )?;
        let own_id =
            PartyId(roster.member_indices.partition_point(|&index| index < roster.own_index));
        let list_names = |is_present| {
            let indices = (0..names.len())
                .filter(|index| roster.member_indices.contains(index) == is_present);
            Vec::from_iter(indices.map(|index| names[index].clone()))
        };
        let mut absent_names = list_names(false);
        absent_names.sort_unstable();
        let mut group = Group::new(own_id, list_names(true), absent_names, channels, hosted_relay);
        confirm_roster(&mut group, &self.compute_roster_digest(&roster.member_indices))?;
        Ok(group)
    }

    /// Hashes the topic, each member's key and name, and whether it is present.
    fn compute_roster_digest(&self, present_indices: &[usize]) -> RosterDigest {
        let mut context = Context::new(&SHA256);
        context.update(b"veilset v1 group roster");
        context.update(&self.topic);
        for (index, (key, name)) in
            self.file.public_keys().iter().zip(self.file.names()).enumerate()
        {
            context.update(&key.0);
            context.update(&[present_indices.contains(&index).into()]);
            context.update(&(name.len() as u32).to_le_bytes());
            context.update(name.as_bytes());
        }
        context.finish().as_ref().try_into().expect("SHA-256 has 32 bytes")
    }
}

fn hash_topic(topic: &str) -> TopicDigest {
    let mut context = Context::new(&SHA256);
    context.update(b"veilset v1 group topic");
    context.update(topic.as_bytes());
    context.finish().as_ref().try_into().expect("SHA-256 has 32 bytes")
}

/// Checks over the end-to-end channels that all members have the same roster, since the relay that
/// announced it is not trusted.
fn confirm_roster(group: &mut Group, digest: &RosterDigest) -> Result<()> {
    // If a send fails, so does the receive on that channel, unless it yields a better cause.
    group.broadcast(digest).ok();
    let mut mismatched_ids = Vec::new();
    for (peer_id, channel) in group.channels_mut() {
        if channel.recv_value::<RosterDigest>()? != *digest {
            mismatched_ids.push(peer_id);
        }
        channel.recorder = MeterRecorder::new();
    }
    let Some(&first_id) = mismatched_ids.first() else { return Ok(()) };
    let is_in_minority = 2 * mismatched_ids.len() > group.member_count();
    group.abort(
        if is_in_minority { group.own_id() } else { first_id },
        MemberFault::SettingsMismatch,
    );
    let mut names =
        Vec::from_iter(mismatched_ids.iter().map(|&id| group.member_name(id).to_owned()));
    names.sort_unstable();
    Err(Error::RosterMismatch { names })
}
