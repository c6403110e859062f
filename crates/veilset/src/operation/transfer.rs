//! Gives the receiver the sender's members, or its non-members, and nothing of the other slots.
//!
//! There is one OT a slot, in which the receiver chooses by its share. The sender puts each item
//! under the pad that the receiver holds exactly if it is to get the item, and names that pad. All
//! of it is under the release cipher.

use rayon::prelude::*;
use veilset_blocks::ot::{OtReceiver, OtSender, PadExpander};
use veilset_blocks::release::ReleaseCipher;
use veilset_blocks::{Block, Buffer, bits};
use veilset_lists::{ItemSet, Items, Kind, Schema};

use super::pad_tags::{self, PadTags};
use crate::checkpoint::define_state;
use crate::context::{ExecutionContext, RunParameters};
use crate::encoding::{self, Envelope, SlotPads};
use crate::error::{JobError, PeerViolation, Result};
use crate::input::LocalInput;
use crate::protocol::descriptor::{MembershipBits, OutputKind, Revealed, SenderPads};

/// The bytes of an envelope in one message, so that the channel never holds a copy of all of it.
const MESSAGE_BYTES: usize = 1 << 20;

/// The schema under which digests and identifiers travel: any 16 bytes.
pub const BLOCK_SCHEMA: Schema = Schema { kind: Kind::Md5, columns: 1 };

/// Which of the sender's items the receiver gets.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Selection {
    Members,
    NonMembers,
}

define_state! {
    /// What the receiver keeps. The sender's is empty.
    pub struct TransferState {
        /// With bits: this party's shares, and the encrypted shares at which each slot opens.
        shares: Buffer<u64>,
        opening_bits: Buffer<u64>,
        /// With pads in place of bits.
        tags: PadTags,
        /// Empty if the items have no chunks.
        pads: Buffer<Block>,
        envelope: Envelope,
    }
}

fn create_expander(run: &RunParameters) -> PadExpander {
    PadExpander::from_session_seed(&run.seed, "item pads")
}

/// For each slot, the receiver's share at which it is to get the item.
pub fn get_opening_bits(
    bits: &MembershipBits,
    real_count: usize,
    selection: Selection,
) -> Buffer<u64> {
    // A dummy or an empty slot is a non-member, so it is offered as a member and never opens.
    let (shares, item_indices) = (&*bits.shares, &*bits.item_indices);
    bits::from_fn(bits.slot_count, |slot| {
        let is_dummy = item_indices[slot] as usize >= real_count;
        bits::get_bit(shares, slot) ^ ((selection == Selection::Members) | is_dummy)
    })
}

/// `input` has items of `schema`. The receiver's is not read.
pub fn transfer_items(
    context: &mut ExecutionContext,
    bits: MembershipBits,
    schema: Schema,
    input: &LocalInput,
    selection: Selection,
    cipher: &mut ReleaseCipher,
) -> Result<TransferState> {
    context.start_phase("transfer");
    if !context.run.is_sender() {
        return receive_items(context, bits, schema);
    }
    send_items(context, bits, schema, input, selection, cipher)?;
    Ok(TransferState::default())
}

fn send_items(
    context: &mut ExecutionContext,
    bits: MembershipBits,
    schema: Schema,
    input: &LocalInput,
    selection: Selection,
    cipher: &mut ReleaseCipher,
) -> Result<()> {
    let (items, sender) = (&*input.items, context.run.parties.sender);
    let shape = sender.get_envelope_shape(schema);
    if shape.chunk_count > 0 && encoding::count_all_chunks(schema, items) > shape.chunk_count {
        let announced_mean = context.run.session.parties.sender.mean_item_bytes;
        return Err(
            JobError::ItemsTooLong { announced_mean, required_mean: 2 * announced_mean }.into()
        );
    }
    let mut opening_bits = get_opening_bits(&bits, input.real_count, selection);
    let slots = if let OutputKind::Pads(protocol) = context.run.output_kind() {
        pad_tags::send_tags(context, protocol, Revealed::Items, &bits, &opening_bits, cipher)?
    } else {
        let pads = OtSender::new(&mut context.party, bits.slot_count)?.compute_pads(&opening_bits);
        cipher.encrypt_and_send(&mut context.party, &mut opening_bits)?;
        SenderPads { pads, item_indices: bits.item_indices }
    };
    let slot_pads = SlotPads { pads: &slots.pads, expander: &create_expander(&context.run) };
    let Envelope { mut heads, mut pool } =
        shape.encrypt_items(items, &slots.item_indices, slot_pads, &mut context.party.rng);
    for message in heads.chunks_mut(MESSAGE_BYTES).chain(pool.chunks_mut(MESSAGE_BYTES)) {
        context.party.channel.wait_for_capacity()?;
        cipher.encrypt_and_send(&mut context.party, message)?;
    }
    Ok(())
}

fn receive_items(
    context: &mut ExecutionContext,
    bits: MembershipBits,
    schema: Schema,
) -> Result<TransferState> {
    let mut state = TransferState::default();
    if let OutputKind::Pads(protocol) = context.run.output_kind() {
        (state.pads, state.tags) =
            pad_tags::receive_tags(context, protocol, Revealed::Items, &bits)?;
    } else {
        state.pads = OtReceiver::new(&mut context.party, &bits.shares, bits.slot_count)?.pads;
        state.opening_bits = context.party.recv(bits::count_words(bits.slot_count))?;
        state.shares = bits.shares;
    }
    let shape = context.run.parties.sender.get_envelope_shape(schema);
    let Envelope { heads, pool } = &mut state.envelope;
    *heads = Buffer::zeroed(state.pads.len() * shape.get_head_bytes());
    *pool = Buffer::zeroed(shape.get_pool_bytes());
    for message in heads.chunks_mut(MESSAGE_BYTES).chain(pool.chunks_mut(MESSAGE_BYTES)) {
        context.party.channel.recv_into(message)?;
    }
    shape.unmask_heads(
        heads,
        SlotPads { pads: &state.pads, expander: &create_expander(&context.run) },
    );
    if shape.chunk_count == 0 {
        state.pads = Buffer::default();
    }
    Ok(state)
}

impl TransferState {
    /// Removes the release cipher. Returns a bit for each slot that opens, the pads and the envelope.
    fn decrypt(
        mut self,
        run: &RunParameters,
        cipher: &mut ReleaseCipher,
    ) -> (Buffer<u64>, Buffer<Block>, Envelope) {
        let open = if let OutputKind::Pads(_) = run.output_kind() {
            self.tags.compare_tags(cipher)
        } else {
            cipher.decrypt(&mut self.opening_bits);
            let pairs = self.opening_bits.iter().zip(&*self.shares);
            Buffer::collect(pairs.map(|(opening, share)| !(opening ^ share)))
        };
        cipher.decrypt(&mut self.envelope.heads);
        cipher.decrypt(&mut self.envelope.pool);
        (open, self.pads, self.envelope)
    }

    /// The items that the receiver gets. The time depends on their number.
    pub fn decrypt_items(
        self,
        run: &RunParameters,
        schema: Schema,
        cipher: &mut ReleaseCipher,
    ) -> Result<ItemSet> {
        let (open, pads, envelope) = self.decrypt(run, cipher);
        let shape = run.parties.sender.get_envelope_shape(schema);
        let slots = bits::iter_ones(&open, envelope.heads.len() / shape.get_head_bytes());
        let slots = Vec::from_iter(slots.map(|slot| slot as u32));
        if slots.len() > run.parties.sender.item_count {
            return Err(PeerViolation::TooManyItems.into());
        }
        let slot_pads = SlotPads { pads: &pads, expander: &create_expander(run) };
        validate_items(schema, shape.decrypt_slots(&envelope, &slots, slot_pads)?)
    }

    /// An entry for every slot, and a bit for each that says whether it is an item. The time does
    /// not depend on how many are.
    pub fn decrypt_all_slots(
        self,
        run: &RunParameters,
        schema: Schema,
        cipher: &mut ReleaseCipher,
    ) -> Result<(Items, Buffer<u64>)> {
        let (open, pads, envelope) = self.decrypt(run, cipher);
        let slot_pads = SlotPads { pads: &pads, expander: &create_expander(run) };
        // A closed slot holds one of this party's own items, so it is read with a similar length.
        let sampler = run.spec.list.create_length_sampler(run.spec.schema);
        let shape = run.parties.sender.get_envelope_shape(schema);
        Ok((shape.decrypt_all_slots(&envelope, &open, slot_pads, &sampler)?, open))
    }
}

/// The set of items that came from the peer, each of which must be canonical.
pub fn validate_items(schema: Schema, items: Items) -> Result<ItemSet> {
    let indices = (0..items.len()).into_par_iter().with_min_len(1024);
    if !indices.all(|index| schema.is_canonical(items.get(index))) {
        return Err(PeerViolation::InvalidItem { kind: schema.kind }.into());
    }
    Ok(ItemSet::new(schema, items))
}
