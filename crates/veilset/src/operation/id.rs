//! Private-ID (Chen et al., PKC 2024, section 6.2): a distributed OPRF gives each item its
//! identifier, and then both parties get the union of the identifiers.
//!
//! A sharded run has two stages: the OPRF, sharded by item, and the union, sharded by identifier.
//! In the second, each identifier has its item as its payload.

use std::borrow::Cow;

use veilset_blocks::curve::{self, EncodedPoint, GroupHash, TagHash};
use veilset_blocks::oprf::multipoint;
use veilset_blocks::release::{ReleaseCipher, ReleaseKey};
use veilset_blocks::{Block, Buffer};
use veilset_lists::{Batch, ItemSet, Items, Kind, Schema};

use super::interface::{Released, SetOperation, ShardAccess};
use super::transfer::{self, BLOCK_SCHEMA, Selection, TransferState};
use super::{release, union};
use crate::checkpoint::define_state;
use crate::context::{ExecutionContext, RunParameters};
use crate::error::{PeerViolation, Result};
use crate::input::{LocalInput, ShardInput};
use crate::output::{Ids, OperationOutput};
use crate::policy;
use crate::protocol::descriptor::{MembershipInput, OutputKind, SlotOrder};
use crate::spec::{OperationDescriptor, ValueUse};
use crate::types::Cost;

pub struct IdOperation;

static DESCRIPTOR: OperationDescriptor = OperationDescriptor {
    name: "id",
    is_mutual: true,
    selects_rows: true,
    adds_peer_items: false,
    supports_covering: false,
    has_ordered_release: true,
    tests_recipient: false,
    supports_noise: false,
    values: ValueUse::Never,
    stage_count: 2,
    supports_protocol: |kind| !matches!(kind, OutputKind::Intersection(_)),
    get_item_encoding: |_| None,
    estimate_cost: |spec, parties| {
        let item_count = parties.sender.item_count + parties.receiver.item_count;
        union::estimate_cost(spec, parties, BLOCK_SCHEMA)
            + Cost::new(100.0, 13.0, 50.0) * item_count
    },
    estimate_stored_bytes: |spec, parties| {
        2 * union::estimate_stored_bytes(spec, parties, BLOCK_SCHEMA)
    },
    describe_disclosure: |facts| {
        format!(
            "the identifiers of the union, and so how many of this side's items it lacks, {}",
            facts.describe_overlap("are shared")
        )
    },
};

define_state! {
    pub struct IdState {
        /// The identifier of each item of the input. Empty in the second stage, whose input they are.
        ids: Buffer<Block>,
        union: TransferState,
    }
}

impl SetOperation for IdOperation {
    type State = IdState;

    fn descriptor(&self) -> &'static OperationDescriptor {
        &DESCRIPTOR
    }

    fn run_exchange(
        &self,
        context: &mut ExecutionContext,
        input: &LocalInput,
        cipher: &mut ReleaseCipher,
    ) -> Result<IdState> {
        if context.run.stage == Some(1) {
            let union = union::run_exchange(context, BLOCK_SCHEMA, input, cipher)?;
            return Ok(IdState { union, ..IdState::default() });
        }
        let digests = context.compute_padded_digests(&input.items);
        context.start_phase("identifiers");
        let (ids, points) = if context.run.session.plan.protocol.takes_points() {
            let points = run_ddh_oprf(context, &digests)?;
            (TagHash::new(&mut context.party).hash_points(&points), Some(points))
        } else {
            (run_vole_oprf(context, &digests)?, None)
        };
        if context.run.stage == Some(0) {
            return Ok(IdState { ids: ids[..input.items.len()].into(), ..IdState::default() });
        }

        // Identifiers are random already, so they are their own digests, and their points need no hash.
        let test_input = context.run.create_test_input(&ids, SlotOrder::Shuffled);
        let bits =
            context.test_digests(&MembershipInput { points: points.as_deref(), ..test_input })?;
        policy::count_overlap(context, &bits)?;
        let id_input = LocalInput::from_items(Cow::Owned(convert_to_items(&ids)), input.real_count);
        let union = transfer::transfer_items(
            context,
            bits,
            BLOCK_SCHEMA,
            &id_input,
            Selection::NonMembers,
            cipher,
        )?;
        Ok(IdState { ids, union })
    }

    fn run_release(
        &self,
        context: &mut ExecutionContext,
        key: &ReleaseKey,
        shards: &mut dyn ShardAccess,
    ) -> Result<()> {
        let reply_bytes = union::get_reply_bytes(&context.run.parties, BLOCK_SCHEMA);
        release::release_items(context, key, shards, reply_bytes, build_reply)
    }

    fn compute_output(
        &self,
        run: &RunParameters,
        items: &ItemSet,
        Released { state, cipher, reply }: Released<IdState>,
    ) -> Result<OperationOutput> {
        let (local_ids, item_indices) = match run.stage {
            Some(_) => (Cow::Borrowed(items), Vec::from_iter(0..items.len())),
            None => {
                let (ids, item_indices) = sort_identifiers(&state.ids[..items.len()])?;
                (Cow::Owned(ids), item_indices)
            }
        };
        let released = Released { state: state.union, cipher, reply };
        let ids = local_ids.union(&union::read_peer_items(run, &local_ids, released)?);
        let mut local = local_ids.iter().zip(item_indices).peekable();
        let own = ids.iter().map(|id| Some(local.next_if(|local| local.0 == id)?.1)).collect();
        Ok(OperationOutput::Ids(Ids { ids, own }))
    }

    fn derive_next_stage(&self, input: ShardInput, state: IdState) -> Result<ShardInput> {
        let (real_ids, padding_ids) = state.ids.split_at(input.real.len());
        let attach_items = |ids, batch: Batch| -> Result<Batch> {
            let (ids, item_indices) = sort_identifiers(ids)?;
            let mut payload = Items::new(Batch::PAYLOAD_WIDTH);
            payload.extend(item_indices.into_iter().map(|index| batch.items.get(index)));
            Ok(Batch { items: ids, values: None, payload: Some(payload) })
        };
        Ok(ShardInput {
            real: attach_items(real_ids, input.real)?,
            padding: attach_items(padding_ids, input.padding)?,
        })
    }

    fn restore_items(&self, schema: Schema, batch: Batch, output: &mut OperationOutput) -> ItemSet {
        let mut unsorted = Items::new(schema.width());
        unsorted.extend(batch.payload.iter().flat_map(Items::iter));
        let (items, item_indices) = ItemSet::with_positions(schema, &unsorted);
        if let OperationOutput::Ids(ids) = output {
            ids.own.iter_mut().flatten().for_each(|index| *index = item_indices[*index]);
        }
        items
    }
}

fn build_reply(
    run: &RunParameters,
    input: &LocalInput,
    state: IdState,
    cipher: &mut ReleaseCipher,
) -> Result<Buffer<u8>> {
    let items = match run.stage {
        Some(_) => Cow::Borrowed(&*input.items),
        None => Cow::Owned(convert_to_items(&state.ids)),
    };
    union::build_reply(
        run,
        BLOCK_SCHEMA,
        &LocalInput::from_items(items, input.real_count),
        state.union,
        cipher,
    )
}

fn convert_to_items(ids: &[Block]) -> Items {
    Items::from_fixed(size_of::<Block>(), bytemuck::cast_slice(ids).to_vec())
}

/// The identifiers as a set, and for each its index in `ids`.
fn sort_identifiers(ids: &[Block]) -> Result<(ItemSet, Vec<usize>)> {
    let (set, set_indices) = ItemSet::with_positions(Kind::Md5, &convert_to_items(ids));
    if set.len() < ids.len() {
        return Err(PeerViolation::DuplicateIdentifier.into());
    }
    let mut item_indices = vec![0; ids.len()];
    set_indices.iter().enumerate().for_each(|(index, &set_index)| item_indices[set_index] = index);
    Ok((set, item_indices))
}

/// The XOR of two multi-point OPRFs, one keyed by each party.
fn run_vole_oprf(context: &mut ExecutionContext, digests: &[Block]) -> Result<Buffer<Block>> {
    let (run, party) = (context.run, &mut context.party);
    let (local_count, peer_count) = (run.local().item_count, run.peer().item_count);
    let mut ids = Buffer::<Block>::zeroed(local_count);
    for is_querying in [run.is_sender(), !run.is_sender()] {
        let outputs = match is_querying {
            true => multipoint::query(party, digests, local_count, peer_count)?,
            false => multipoint::evaluate(party, digests, peer_count, local_count)?,
        };
        ids.iter_mut().zip(&*outputs).for_each(|(id, output)| *id ^= output);
    }
    Ok(ids)
}

/// H(z) raised to both parties' keys. Each party has the other exponentiate its blinded items.
fn run_ddh_oprf(context: &mut ExecutionContext, digests: &[Block]) -> Result<Buffer<EncodedPoint>> {
    let (peer_count, party) = (context.run.peer().item_count, &mut context.party);
    let (hash, key, blind) =
        (GroupHash::new(party), party.rng.random_scalar(), party.rng.random_scalar());
    curve::exponentiate_and_send(
        party,
        digests,
        |digests| Ok(hash.hash_to_points(digests)),
        &blind,
    )?;
    let keyed = curve::recv_and_exponentiate(party, peer_count, &key, |point| *point)?;
    curve::send_points(party, &keyed)?;
    let mut unblinding_key = curve::invert_scalar(&blind);
    *unblinding_key *= &*key;
    Ok(curve::recv_and_exponentiate(party, digests.len(), &unblinding_key, |point| *point)?)
}
