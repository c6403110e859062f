//! Intersection: the receiver gets the sender's members.
//!
//! It has those items already, so their digests travel in their place, except under covering.

use std::borrow::Cow;

use veilset_blocks::release::{ReleaseCipher, ReleaseKey};
use veilset_blocks::{Block, Buffer, bits};
use veilset_lists::{ItemSet, Items};

use super::interface::{Released, SetOperation, ShardAccess};
use super::release;
use super::transfer::{self, BLOCK_SCHEMA, Selection, TransferState};
use crate::checkpoint::define_state;
use crate::context::{ExecutionContext, RunParameters};
use crate::error::Result;
use crate::input::LocalInput;
use crate::output::OperationOutput;
use crate::protocol::descriptor::{IntersectionState, OutputKind, SlotOrder};
use crate::spec::{ItemEncoding, OperationDescriptor, ValueUse};
use crate::types::Cost;
use crate::{covering, policy};

const DIGEST_BYTES: usize = size_of::<Block>();

pub struct IntersectOperation;

pub static DESCRIPTOR: OperationDescriptor = OperationDescriptor {
    name: "intersect",
    is_mutual: false,
    selects_rows: true,
    adds_peer_items: false,
    supports_covering: true,
    has_ordered_release: true,
    tests_recipient: false,
    supports_noise: false,
    values: ValueUse::Never,
    stage_count: 1,
    supports_protocol: |_| true,
    get_item_encoding: |spec| spec.is_covering().then_some(ItemEncoding::Envelope),
    // Without covering, the protocol decides whether there is a transfer at all.
    estimate_cost: |spec, parties| match spec.is_covering() {
        true => Cost::from_transfer(parties.sender.get_envelope_bytes(spec.schema)),
        false => Cost::default(),
    },
    estimate_stored_bytes: |_, parties| {
        DIGEST_BYTES * (parties.sender.item_count + parties.receiver.item_count)
    },
    describe_disclosure: |facts| match facts.is_covering {
        true => "this side's entries that its list covers".to_owned(),
        false => "the shared items".to_owned(),
    },
};

define_state! {
    /// The protocol's output kind decides which field is in use.
    pub struct IntersectState {
        transfer: TransferState,
        direct: IntersectionState,
    }
}

impl SetOperation for IntersectOperation {
    type State = IntersectState;

    fn descriptor(&self) -> &'static OperationDescriptor {
        &DESCRIPTOR
    }

    fn run_exchange(
        &self,
        context: &mut ExecutionContext,
        input: &LocalInput,
        cipher: &mut ReleaseCipher,
    ) -> Result<IntersectState> {
        let mut state = IntersectState::default();
        if context.run.spec.is_covering() {
            let bits = covering::test_items(context, input, SlotOrder::Shuffled)?;
            policy::count_overlap(context, &bits)?;
            state.transfer = transfer::transfer_items(
                context,
                bits,
                context.run.spec.schema,
                input,
                Selection::Members,
                cipher,
            )?;
            return Ok(state);
        }
        let digests = context.compute_padded_digests(&input.items);
        let test_input = context.run.create_test_input(&digests, SlotOrder::Shuffled);
        match context.run.output_kind() {
            OutputKind::Intersection(protocol) if context.run.is_sender() => {
                (protocol.run_sender)(&mut context.party, &test_input, cipher)?;
            }
            OutputKind::Intersection(protocol) => {
                state.direct = (protocol.run_receiver)(&mut context.party, &test_input)?;
            }
            _ => {
                let bits = context.test_digests(&test_input)?;
                policy::count_overlap(context, &bits)?;
                let items = Items::from_fixed(DIGEST_BYTES, digests.as_bytes().to_vec());
                let input = LocalInput::from_items(Cow::Owned(items), input.real_count);
                state.transfer = transfer::transfer_items(
                    context,
                    bits,
                    BLOCK_SCHEMA,
                    &input,
                    Selection::Members,
                    cipher,
                )?;
            }
        }
        Ok(state)
    }

    fn run_release(
        &self,
        context: &mut ExecutionContext,
        key: &ReleaseKey,
        shards: &mut dyn ShardAccess,
    ) -> Result<()> {
        let reply_bytes = DIGEST_BYTES * get_max_shared_count(&context.run);
        release::release_items(context, key, shards, reply_bytes, build_reply)
    }

    fn compute_output(
        &self,
        run: &RunParameters,
        items: &ItemSet,
        Released { state, mut cipher, reply }: Released<IntersectState>,
    ) -> Result<OperationOutput> {
        if run.spec.is_covering() {
            let covered = state.transfer.decrypt_items(run, items.schema(), &mut cipher)?;
            return Ok(OperationOutput::Intersection(covered));
        }
        let is_shared = match reply {
            None => find_shared_items(run, items, state, &mut cipher)?,
            Some(reply) => {
                // Both lists are sorted, so the shared items come in this party's order too.
                let (reply, digests) = (reply.cast::<Block>(), run.compute_item_digests(items));
                let mut reply = reply.iter().peekable();
                bits::from_fn(items.len(), |index| reply.next_if_eq(&&digests[index]).is_some())
            }
        };
        let (is_shared, mut indices) = (&*is_shared, 0..);
        let shared =
            items.filter(|_| indices.next().is_some_and(|index| bits::get_bit(is_shared, index)));
        Ok(OperationOutput::Intersection(shared))
    }
}

fn get_max_shared_count(run: &RunParameters) -> usize {
    run.parties.sender.item_count.min(run.parties.receiver.item_count)
}

/// At the receiver: a bit for each of `items`, in a time that does not depend on the bits.
fn find_shared_items(
    run: &RunParameters,
    items: &Items,
    state: IntersectState,
    cipher: &mut ReleaseCipher,
) -> Result<Buffer<u64>> {
    if let OutputKind::Intersection(protocol) = run.output_kind() {
        return Ok((protocol.find_members)(
            run.parties.get_sizes(),
            run.run_count,
            run.session.plan.security,
            state.direct,
            cipher,
        )?);
    }
    // A closed slot yields a pseudorandom digest, which equals none of this party's.
    let (slots, _) = state.transfer.decrypt_all_slots(run, BLOCK_SCHEMA, cipher)?;
    let mut candidates = Buffer::<Block>::collect(slots.iter().map(bytemuck::pod_read_unaligned));
    candidates.sort_unstable();
    let (candidates, digests) = (&*candidates, run.compute_item_digests(items));
    Ok(bits::from_fn(items.len(), |index| candidates.binary_search(&digests[index]).is_ok()))
}

/// The shared items' digests, padded with zeros to the largest possible intersection.
fn build_reply(
    run: &RunParameters,
    input: &LocalInput,
    state: IntersectState,
    cipher: &mut ReleaseCipher,
) -> Result<Buffer<u8>> {
    let is_shared = find_shared_items(run, &input.items, state, cipher)?;
    let (max_count, mut shared_count) = (get_max_shared_count(run), 0);
    let mut reply = Buffer::<Block>::collect((0..max_count + 1).map(|_| std::hint::black_box(0)));
    // Every digest is written, but the count advances only past a shared one.
    for (index, &digest) in run.compute_item_digests(&input.items).iter().enumerate() {
        reply[shared_count] = digest;
        shared_count = max_count.min(shared_count + usize::from(bits::get_bit(&is_shared, index)));
    }
    reply[shared_count] = 0;
    Ok(reply.cast())
}
