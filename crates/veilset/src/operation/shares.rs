//! Shares: XOR shares of each slot's bit times its item and value. Nothing is opened.

use veilset_blocks::ot::{OtReceiver, OtSender, PadExpander};
use veilset_blocks::release::{ReleaseCipher, ReleaseKey};
use veilset_blocks::{Buffer, bits};
use veilset_lists::ItemSet;

use super::interface::{Released, SetOperation, ShardAccess};
use crate::context::{ExecutionContext, ReleaseOutcome, RunParameters};
use crate::error::Result;
use crate::input::LocalInput;
use crate::output::{OperationOutput, Shares};
use crate::protocol::descriptor::{OutputKind, SlotOrder};
use crate::spec::{ItemEncoding, JobSpec, OperationDescriptor, Parties, ValueUse};
use crate::types::Cost;
use crate::{covering, policy};

pub struct SharesOperation;

static DESCRIPTOR: OperationDescriptor = OperationDescriptor {
    name: "shares",
    is_mutual: true,
    selects_rows: false,
    adds_peer_items: false,
    supports_covering: true,
    has_ordered_release: false,
    tests_recipient: false,
    supports_noise: false,
    values: ValueUse::Optional,
    stage_count: 1,
    supports_protocol: OutputKind::has_bits,
    get_item_encoding: |_| Some(ItemEncoding::ShareRows),
    estimate_cost: |spec, parties| Cost::from_transfer(estimate_table_bytes(spec, parties)),
    estimate_stored_bytes: |spec, parties| 2 * estimate_table_bytes(spec, parties),
    describe_disclosure: |_| "its shares of the shared items, which alone show nothing".to_owned(),
};

fn get_item_bytes(spec: &JobSpec, parties: &Parties) -> usize {
    Shares::get_item_bytes(spec.schema.width(), parties.sender.mean_item_bytes)
}

fn estimate_table_bytes(spec: &JobSpec, parties: &Parties) -> usize {
    Shares::get_row_bytes(get_item_bytes(spec, parties)) * parties.sender.item_count
}

impl SetOperation for SharesOperation {
    /// This party's rows.
    type State = Buffer<u8>;

    fn descriptor(&self) -> &'static OperationDescriptor {
        &DESCRIPTOR
    }

    fn run_exchange(
        &self,
        context: &mut ExecutionContext,
        input: &LocalInput,
        _: &mut ReleaseCipher,
    ) -> Result<Buffer<u8>> {
        // The rows may be opened later, so their order must show nothing.
        let bits = covering::test_items(context, input, SlotOrder::Shuffled)?;
        policy::count_overlap(context, &bits)?;
        context.start_phase("share");
        let row_bytes =
            Shares::get_row_bytes(get_item_bytes(context.run.spec, &context.run.session.parties));
        let expander = PadExpander::new(&mut context.party);
        if !context.run.is_sender() {
            let ots = OtReceiver::new(&mut context.party, &bits.shares, bits.slot_count)?;
            context.progress.released = true;
            let mut rows = context.party.recv(bits.slot_count * row_bytes)?;
            ots.share_products(&expander, &bits.shares, 0, row_bytes, &mut rows);
            return Ok(rows);
        }

        let write_row = |slot: usize, row: &mut [u8]| {
            let index = bits.item_indices[slot] as usize;
            if index < input.items.len() {
                Shares::write_row(
                    row,
                    input.items.get(index),
                    *input.values.get(index).unwrap_or(&0),
                );
            }
        };
        let ots = OtSender::new(&mut context.party, bits.slot_count)?;
        let mut message = Buffer::zeroed(bits.slot_count * row_bytes);
        message.chunks_mut(row_bytes).enumerate().for_each(|(slot, row)| write_row(slot, row));
        // The OTs share the receiver's bit times the row; this party adds its own bit times the row.
        let mut rows = ots.share_products(&expander, 0, row_bytes, &mut message);
        context.send_release(&message)?;
        let mut plaintext = Buffer::zeroed(row_bytes);
        for slot in bits::iter_ones(&bits.shares, bits.slot_count) {
            plaintext.fill(0);
            write_row(slot, &mut plaintext);
            bits::xor_bytes(&mut rows[slot * row_bytes..], &plaintext);
        }
        Ok(rows)
    }

    /// Shares show nothing, so they are not encrypted and no key is sent.
    fn run_release(
        &self,
        context: &mut ExecutionContext,
        key: &ReleaseKey,
        _: &mut dyn ShardAccess,
    ) -> Result<()> {
        context.progress.released = true;
        context.progress.outcome = Some(ReleaseOutcome::Key(key.expose_secret().into()));
        Ok(())
    }

    fn compute_output(
        &self,
        run: &RunParameters,
        _: &ItemSet,
        released: Released<Buffer<u8>>,
    ) -> Result<OperationOutput> {
        let item_bytes = get_item_bytes(run.spec, &run.session.parties);
        Ok(OperationOutput::Shares(Shares { rows: released.state, item_bytes }))
    }
}
