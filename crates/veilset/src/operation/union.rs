//! Union: the receiver gets the sender's non-members.
//!
//! If both parties get the result, the receiver replies with the union in a uniformly random order.
//! Sorting it would take a time that shows the overlap.

use veilset_blocks::release::{ReleaseCipher, ReleaseKey};
use veilset_blocks::{Buffer, Prg, bits};
use veilset_lists::{ItemSet, Items, Kind, Network, Schema, Width};

use super::interface::{Released, SetOperation, ShardAccess};
use super::release;
use super::transfer::{self, Selection, TransferState};
use crate::context::{ExecutionContext, RunParameters};
use crate::error::message::format_count;
use crate::error::{PeerViolation, Result};
use crate::input::LocalInput;
use crate::output::{OperationOutput, Union};
use crate::protocol::descriptor::{OutputKind, SlotOrder};
use crate::spec::{DisclosureFacts, ItemEncoding, JobSpec, OperationDescriptor, Parties, ValueUse};
use crate::types::{Cost, Recipient};
use crate::{covering, encoding, policy};

pub struct UnionOperation;

static DESCRIPTOR: OperationDescriptor = OperationDescriptor {
    name: "union",
    is_mutual: false,
    selects_rows: false,
    adds_peer_items: true,
    supports_covering: true,
    has_ordered_release: true,
    tests_recipient: false,
    supports_noise: false,
    values: ValueUse::Never,
    stage_count: 1,
    supports_protocol: |kind| !matches!(kind, OutputKind::Intersection(_)),
    get_item_encoding: |_| Some(ItemEncoding::Envelope),
    estimate_cost: |spec, parties| estimate_cost(spec, parties, spec.schema),
    estimate_stored_bytes: |spec, parties| estimate_stored_bytes(spec, parties, spec.schema),
    describe_disclosure,
};

impl SetOperation for UnionOperation {
    type State = TransferState;

    fn descriptor(&self) -> &'static OperationDescriptor {
        &DESCRIPTOR
    }

    fn run_exchange(
        &self,
        context: &mut ExecutionContext,
        input: &LocalInput,
        cipher: &mut ReleaseCipher,
    ) -> Result<TransferState> {
        run_exchange(context, context.run.spec.schema, input, cipher)
    }

    fn run_release(
        &self,
        context: &mut ExecutionContext,
        key: &ReleaseKey,
        shards: &mut dyn ShardAccess,
    ) -> Result<()> {
        let reply_bytes = get_reply_bytes(&context.run.parties, context.run.spec.schema);
        release::release_items(context, key, shards, reply_bytes, |run, input, state, cipher| {
            build_reply(run, run.spec.schema, input, state, cipher)
        })
    }

    fn compute_output(
        &self,
        run: &RunParameters,
        items: &ItemSet,
        released: Released<TransferState>,
    ) -> Result<OperationOutput> {
        let received = read_peer_items(run, items, released)?;
        let (added, left_out) = match run.spec.options.widest {
            Some(limit) if items.schema() == Kind::Cidr.into() => {
                let is_too_wide = |item: &[u8]| {
                    Network::from_bytes(item).is_some_and(|net| net.is_wider_than(limit))
                };
                (received.filter(|item| !is_too_wide(item)), received.filter(is_too_wide))
            }
            _ => (received, ItemSet::empty(items.schema())),
        };
        let all = items.union(&added);
        let all = if all.schema() == Kind::Cidr.into() { all.aggregate_networks() } else { all };
        Ok(OperationOutput::Union(Union { all, added, left_out }))
    }
}

pub(super) fn run_exchange(
    context: &mut ExecutionContext,
    schema: Schema,
    input: &LocalInput,
    cipher: &mut ReleaseCipher,
) -> Result<TransferState> {
    let bits = covering::test_items(context, input, SlotOrder::Shuffled)?;
    policy::count_overlap(context, &bits)?;
    transfer::transfer_items(context, bits, schema, input, Selection::NonMembers, cipher)
}

/// The peer's items that `items` lacks.
pub(super) fn read_peer_items(
    run: &RunParameters,
    items: &ItemSet,
    Released { state, mut cipher, reply }: Released<TransferState>,
) -> Result<ItemSet> {
    let Some(reply) = reply else { return state.decrypt_items(run, items.schema(), &mut cipher) };
    let all =
        parse_reply(&run.parties, items.schema(), &reply).ok_or(PeerViolation::MalformedReply)?;
    Ok(transfer::validate_items(items.schema(), all)?.difference(items))
}

/// A reply is a count and then the items, each after its length if lengths vary. It is padded with
/// zeros to the size of both lists together.
pub(super) fn get_reply_bytes(parties: &Parties, schema: Schema) -> usize {
    let Parties { sender, receiver } = parties;
    let omitted_bytes =
        (sender.item_count + receiver.item_count) * get_omitted_prefix(parties, schema).len();
    size_of::<u64>() + sender.get_list_bytes(schema) + receiver.get_list_bytes(schema)
        - omitted_bytes
}

/// The bytes that start each item of both lists, which a reply leaves out.
fn get_omitted_prefix(parties: &Parties, schema: Schema) -> &'static [u8] {
    encoding::get_omitted_prefix(
        schema,
        parties.sender.is_ipv4_only && parties.receiver.is_ipv4_only,
    )
}

pub(super) fn build_reply(
    run: &RunParameters,
    schema: Schema,
    input: &LocalInput,
    state: TransferState,
    cipher: &mut ReleaseCipher,
) -> Result<Buffer<u8>> {
    let (width, omitted_bytes) = (schema.width(), get_omitted_prefix(&run.parties, schema).len());
    let (mut entries, open) = state.decrypt_all_slots(run, schema, cipher)?;
    let slot_count = entries.len();
    entries.append(&input.items);
    let is_item = bits::from_fn(entries.len(), |index| match index.checked_sub(slot_count) {
        Some(local_index) => local_index < input.real_count,
        None => bits::get_bit(&open, index),
    });
    let order = Prg::from_os()?.random_permutation(entries.len());

    // Every entry is written, but the offset advances only past an item.
    let length_bytes = if let Width::Fixed(_) = width { 0 } else { size_of::<u32>() };
    let (reply_bytes, max_entry_bytes) =
        (get_reply_bytes(&run.parties, schema), length_bytes + width.max());
    let mut reply = Buffer::zeroed(reply_bytes + max_entry_bytes);
    let (bytes, is_item) = (&mut *reply, &*is_item);
    let (mut offset, mut item_count) = (size_of::<u64>(), 0);
    // Touching every page keeps the number of page faults independent of the union's size.
    bytes.iter_mut().step_by(4096).for_each(|byte| *byte = std::hint::black_box(0));
    for indices in order.chunks(256) {
        // Reading a byte of each entry first lets their cache misses overlap.
        let batch = Vec::from_iter(
            indices.iter().map(|&index| &entries.get(index as usize)[omitted_bytes..]),
        );
        std::hint::black_box(batch.iter().fold(0, |sum, entry| sum ^ entry.first().unwrap_or(&0)));
        for (&index, entry) in indices.iter().zip(batch) {
            let (length, body) = bytes[offset..].split_at_mut(length_bytes);
            length.copy_from_slice(&(entry.len() as u32).to_le_bytes()[..length_bytes]);
            body[..entry.len()].copy_from_slice(entry);
            let advance = usize::from(bits::get_bit(is_item, index as usize));
            (offset, item_count) =
                (offset + advance * (length_bytes + entry.len()), item_count + advance);
            if offset > reply_bytes {
                return Err(PeerViolation::TooManyItems.into());
            }
        }
    }
    // A closed slot's bytes would show the sender which pad this party holds.
    bytes[offset..][..max_entry_bytes].fill(0);
    bytes[..size_of::<u64>()].copy_from_slice(&(item_count as u64).to_le_bytes());
    Ok(reply)
}

fn parse_reply(parties: &Parties, schema: Schema, reply: &[u8]) -> Option<Items> {
    let (count, mut rest) = reply.split_first_chunk()?;
    let max_count = parties.sender.item_count + parties.receiver.item_count;
    let count =
        usize::try_from(u64::from_le_bytes(*count)).ok().filter(|&count| count <= max_count)?;
    if let Width::Fixed(width) = schema.width() {
        let prefix = get_omitted_prefix(parties, schema);
        let suffixes = rest.chunks_exact(width - prefix.len()).take(count);
        return (suffixes.len() == count)
            .then(|| encoding::restore_prefix(prefix, width, suffixes));
    }
    let mut items = Items::new(schema.width());
    for _ in 0..count {
        let length: u32 = bytemuck::pod_read_unaligned(rest.split_off(..size_of::<u32>())?);
        items.push(rest.split_off(..length as usize)?);
    }
    Some(items)
}

pub(super) fn estimate_cost(spec: &JobSpec, parties: &Parties, schema: Schema) -> Cost {
    let has_reply = spec.options.result == Recipient::Both;
    let reply_bytes = if has_reply { get_reply_bytes(parties, schema) } else { 0 };
    Cost::from_transfer(parties.sender.get_envelope_bytes(schema) + reply_bytes)
}

/// An envelope or a reply, and the items that it adds.
pub(super) fn estimate_stored_bytes(spec: &JobSpec, parties: &Parties, schema: Schema) -> usize {
    let [sender_bytes, receiver_bytes] =
        [parties.sender, parties.receiver].map(|party| party.get_list_bytes(schema));
    let added_bytes =
        if let Width::Fixed(_) = schema.width() { sender_bytes } else { sender_bytes / 2 };
    sender_bytes
        + added_bytes
        + if spec.options.result == Recipient::Both { receiver_bytes } else { 0 }
}

fn describe_disclosure(facts: &DisclosureFacts) -> String {
    let item_count = facts.item_count;
    match (facts.is_covering, facts.peer_item_count) {
        (false, 0) => format!(
            "the union, and so this side's whole list of {}, because the other side announced none",
            format_count(item_count, "item")
        ),
        (false, peer_item_count) => format!(
            "the union, and so this side's items that it lacked (at least {} of {item_count}), {}",
            item_count.saturating_sub(peer_item_count),
            facts.describe_overlap("are shared")
        ),
        (true, 0) => {
            "all of this side's entries that lie within no other entry, because the other \
                      side announced none"
                .to_owned()
        }
        (true, _) => format!(
            "this side's entries that lie within no other entry of either list (possibly all), {}",
            facts.describe_overlap("others there are")
        ),
    }
}
