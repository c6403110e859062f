//! The group's handshake, in three all-to-all messages: the settings, the parameters with a
//! commitment to a nonce, and the nonce. Each member receives a round in full before it judges it,
//! so all members name the same disagreement.

use bytemuck::{Pod, Zeroable};
use veilset_blocks::multiparty::{Member, OPENER};
use veilset_channel::group::{Group, PartyId};
use veilset_lists::quote_excerpt;

use super::options::PART_ITEM_COUNTS;
use super::outcome::{PreviousStatus, Progress};
use crate::error::{Error, GroupError, PeerViolation, Result};
use crate::handshake::settings::{Hello, MAX_HELLO_BYTES, SettingEntry};
use crate::hybrid::is_hybrid_cheap;
use crate::types::{Cost, MAX_ITEMS, Recipient};

/// The digest of a previous union that is missing or empty.
pub const NO_PREVIOUS: [u8; 32] = [0; 32];

/// What each pair of members in an intersection spends on an announced item. A union announces none.
const PAIR_COST_PER_ITEM: Cost = Cost::new(350.0, 30.0, 0.0);

/// What a member brings to the handshake.
pub struct Proposal {
    pub settings: Vec<SettingEntry>,
    /// Whether the job has a previous union that is not empty.
    pub has_previous: bool,
    pub part_item_count: usize,
    /// The announced size of the list, which is 0 for a union.
    pub item_count: usize,
    pub post_quantum: bool,
    pub nonce: [u8; 32],
}

/// What all members know when the protocol starts.
pub struct GroupParameters {
    /// A digest of the roster, the settings, the parameters and every member's nonce.
    pub seed: [u8; 32],
    /// Each member's [`Proposal::has_previous`].
    pub has_previous: Vec<bool>,
    pub part_item_count: usize,
    pub item_counts: Vec<usize>,
    /// Whether the base OTs are hybrid.
    pub post_quantum: bool,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct ParametersMessage {
    roster_digest: [u8; 32],
    commitment: [u8; 32],
    has_previous: u64,
    member_index: u64,
    part_item_count: u64,
    item_count: u64,
    post_quantum: u64,
}

pub fn negotiate_parameters(
    group: &mut Group,
    proposal: &Proposal,
    progress: &mut Progress,
) -> Result<GroupParameters> {
    group.start_phase("handshake");
    progress.has_sent_settings = true;
    let hello = compare_settings(group, &proposal.settings)?;

    let roster = serde_json::to_vec(&(group.member_names(), group.absent_names()));
    let local = ParametersMessage {
        roster_digest: blake3::derive_key(
            "veilset v1 group roster",
            &roster.expect("strings are JSON"),
        ),
        commitment: commit_to_nonce(group.own_id().0, &proposal.nonce),
        has_previous: proposal.has_previous.into(),
        member_index: group.own_id().0 as u64,
        part_item_count: proposal.part_item_count as u64,
        item_count: proposal.item_count as u64,
        post_quantum: proposal.post_quantum.into(),
    };
    progress.has_sent_parameters = true;
    let messages = exchange_values(group, local)?;
    for (index, message) in messages.iter().enumerate() {
        let is_part_size = |count| PART_ITEM_COUNTS.contains(&count);
        if message.roster_digest != local.roster_digest || message.member_index != index as u64 {
            let member = group.member_name(PartyId(index)).to_owned();
            return Err(GroupError::RosterMismatch { member }.into());
        } else if message.item_count > MAX_ITEMS as u64
            || !usize::try_from(message.part_item_count).is_ok_and(is_part_size)
        {
            return Err(create_violation(group, index, "it announced a size that is out of range"));
        }
    }

    let nonces = exchange_values(group, proposal.nonce)?;
    let is_forged =
        |&index: &usize| commit_to_nonce(index, &nonces[index]) != messages[index].commitment;
    if let Some(index) = (0..nonces.len()).find(is_forged) {
        return Err(create_violation(group, index, "its nonce does not match its commitment"));
    }
    let mut hasher = blake3::Hasher::new_derive_key("veilset v1 group seed");
    hasher.update(bytemuck::cast_slice(&messages)).update(nonces.as_flattened()).update(&hello);
    let part_item_counts = messages.iter().map(|message| message.part_item_count as usize);
    let min_item_count = messages.iter().map(|message| message.item_count).fold(u64::MAX, u64::min);
    let post_quantum = messages.iter().any(|message| message.post_quantum != 0)
        || is_hybrid_cheap(PAIR_COST_PER_ITEM * min_item_count as usize, 1);
    Ok(GroupParameters {
        post_quantum,
        seed: hasher.finalize().into(),
        has_previous: messages.iter().map(|message| message.has_previous != 0).collect(),
        part_item_count: part_item_counts.fold(usize::MAX, usize::min),
        item_counts: messages.iter().map(|message| message.item_count as usize).collect(),
    })
}

/// The last exchange: checks that every member has the same `result_digest` under the same `seed`.
pub fn confirm_result(group: &mut Group, seed: &[u8; 32], result_digest: &[u8; 32]) -> Result<()> {
    group.start_phase("confirm");
    let local: [u8; 32] = blake3::keyed_hash(seed, result_digest).into();
    match exchange_values(group, local)?.iter().position(|digest| *digest != local) {
        Some(index) => Err(create_equivocation(group, index)),
        None => Ok(()),
    }
}

/// The error for a member that confirms other values than this member has.
pub fn create_equivocation(group: &Group, member_index: usize) -> Error {
    // The opener knows what it sent, so there the other member is at fault.
    if group.own_id().0 == OPENER {
        return create_violation(group, member_index, "it confirmed values that were not opened");
    }
    let [member, opener] =
        [member_index, OPENER].map(|index| group.member_name(PartyId(index)).to_owned());
    GroupError::Equivocation { member, opener }.into()
}

pub fn create_violation(group: &Group, member_index: usize, description: impl ToString) -> Error {
    let member = group.member_name(PartyId(member_index)).to_owned();
    GroupError::InvalidMessage { member, description: description.to_string() }.into()
}

/// Compares the settings in the two-party format, so that a two-party peer can name a mismatch too.
/// Returns this member's message.
fn compare_settings(group: &mut Group, settings: &[SettingEntry]) -> Result<Vec<u8>> {
    let local = Hello::new(settings, Recipient::Both).to_bytes();
    group.broadcast(&local)?;
    let messages = group.channels_mut().map(|(_, channel)| channel.recv_at_most(MAX_HELLO_BYTES));
    let mut messages = messages.collect::<Result<Vec<_>, _>>()?;
    messages.insert(group.own_id().0, local.clone());
    let parse_hello = |(index, message): (usize, &Vec<u8>)| {
        serde_json::from_slice(message)
            .map_err(|_| create_violation(group, index, PeerViolation::InvalidHello))
    };
    let hellos = messages.iter().enumerate().map(parse_hello).collect::<Result<Vec<Hello>>>()?;
    for (setting, key, _) in settings {
        let values = hellos.iter().map(|hello| hello.get_value(key));
        let values = group_by_value(group.member_names(), values);
        if values.len() > 1 {
            let values =
                values.into_iter().map(|(value, names)| (quote_excerpt(value), names)).collect();
            return Err(GroupError::SettingMismatch { setting: *setting, values }.into());
        }
    }
    Ok(local)
}

/// Finds which members have the same previous union. `digest` is `None` if the job has none.
///
/// The digest is not sent. A member that knows a similar union could test guesses against it, and so
/// find the items that another has filtered out, or which of its own the group held before it joined.
pub fn compare_previous(
    member: &mut Member,
    member_names: &[String],
    parameters: &GroupParameters,
    digest: Option<[u8; 32]>,
) -> Result<PreviousStatus> {
    let class_indices = match parameters.has_previous.contains(&true) {
        true => member.compare_digests(&digest.unwrap_or(NO_PREVIOUS))?,
        false if digest.is_none() => return Ok(PreviousStatus::NotUsed),
        false => vec![0; member_names.len()],
    };
    let classes = parameters.has_previous.iter().zip(class_indices);
    let classes = classes.map(|(has_previous, index)| has_previous.then_some(index));
    let mut classes = group_by_value(member_names, classes);
    match classes.iter().position(|(class, _)| class.is_some()) {
        Some(_) if classes.len() == 1 => return Ok(PreviousStatus::Matched),
        Some(most_common) => drop(classes.remove(most_common)),
        None => {}
    }
    let mut member_names = Vec::from_iter(classes.into_iter().flat_map(|(_, names)| names));
    member_names.sort_unstable();
    Ok(PreviousStatus::Differed { member_names })
}

/// Each distinct one of the members' `values` with the names of its members, the most common first.
fn group_by_value<T: PartialEq>(
    member_names: &[String],
    values: impl Iterator<Item = T>,
) -> Vec<(T, Vec<String>)> {
    let mut distinct: Vec<(T, Vec<String>)> = Vec::new();
    for (value, name) in values.zip(member_names) {
        match distinct.iter_mut().find(|(known, _)| *known == value) {
            Some((_, names)) => names.push(name.clone()),
            None => distinct.push((value, vec![name.clone()])),
        }
    }
    distinct.sort_by_key(|(_, names)| std::cmp::Reverse(names.len()));
    distinct
}

/// Sends `local` to all other members, and returns every member's value in the order of their IDs.
fn exchange_values<T: Pod>(group: &mut Group, local: T) -> Result<Vec<T>> {
    group.broadcast(&[local])?;
    let values = group.channels_mut().map(|(_, channel)| channel.recv_value());
    let mut values = values.collect::<Result<Vec<T>, _>>()?;
    values.insert(group.own_id().0, local);
    Ok(values)
}

/// The index keeps a member from replaying another's commitment.
fn commit_to_nonce(member_index: usize, nonce: &[u8; 32]) -> [u8; 32] {
    let mut hasher = blake3::Hasher::new_derive_key("veilset v1 group nonce commitment");
    hasher.update(&(member_index as u64).to_le_bytes()).update(nonce).finalize().into()
}
