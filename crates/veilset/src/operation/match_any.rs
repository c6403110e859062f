//! `intersect` and `count` on records that match by any of their keys.
//!
//! The two sides' matching records need not correspond one to one, so each recipient learns about
//! its own. It is the sender of a membership test, and the peer's shares of the records' bits are
//! what the peer releases. If both parties get a result, the test runs in both directions.

use veilset_blocks::release::{ReleaseCipher, ReleaseKey};
use veilset_blocks::{Block, Buffer, Word, bits};
use veilset_lists::ItemSet;

use super::interface::{Released, SetOperation, ShardAccess};
use super::{intersect, sum};
use crate::checkpoint::define_state;
use crate::context::{ExecutionContext, ReleaseOutcome, RunParameters};
use crate::error::{PeerViolation, Result};
use crate::input::LocalInput;
use crate::output::OperationOutput;
use crate::protocol::descriptor::{OutputKind, SlotOrder};
use crate::spec::OperationDescriptor;
use crate::types::Recipient;
use crate::{covering, policy};

pub struct MatchAnyOperation(pub &'static OperationDescriptor);

pub static COUNT_DESCRIPTOR: OperationDescriptor = OperationDescriptor {
    tests_recipient: true,
    supports_noise: false,
    supports_protocol: |kind| matches!(kind, OutputKind::SharedBits(_)),
    describe_disclosure: |_| {
        "how many of its records match, but not which, nor by which key".to_owned()
    },
    ..sum::COUNT_DESCRIPTOR
};

pub static INTERSECT_DESCRIPTOR: OperationDescriptor = OperationDescriptor {
    name: intersect::DESCRIPTOR.name,
    selects_rows: true,
    describe_disclosure: |_| "which of its records match, but not by which key".to_owned(),
    ..COUNT_DESCRIPTOR
};

define_state! {
    /// A recipient's shares of its records' bits, or of their count, and the peer's under its key.
    pub struct MatchState {
        local: Buffer<u64>,
        encrypted: Buffer<u64>,
    }
}

impl MatchAnyOperation {
    /// Tests the records of the party that `context` has as the sender.
    fn test_direction(
        &self,
        context: &mut ExecutionContext,
        input: &LocalInput,
        cipher: &mut ReleaseCipher,
        state: &mut MatchState,
    ) -> Result<()> {
        let bits = covering::test_items(context, input, SlotOrder::Any)?;
        let mut shares = if self.0.selects_rows {
            policy::count_overlap(context, &bits)?;
            bits.shares
        } else {
            let share = policy::share_count(context, &bits)?;
            context.overlap_shares.push(share);
            [share.low_bits(context.run.get_count_bits()) as u64][..].into()
        };
        if !context.run.is_sender() {
            return Ok(cipher.encrypt_and_send(&mut context.party, &mut shares)?);
        }
        *state = MatchState { encrypted: context.party.recv(shares.len())?, local: shares };
        Ok(())
    }
}

impl SetOperation for MatchAnyOperation {
    type State = MatchState;

    fn descriptor(&self) -> &'static OperationDescriptor {
        self.0
    }

    fn run_exchange(
        &self,
        context: &mut ExecutionContext,
        input: &LocalInput,
        cipher: &mut ReleaseCipher,
    ) -> Result<MatchState> {
        let (run, mut state) = (context.run, MatchState::default());
        if run.recipient() == Recipient::Both {
            context.party.run_count *= 2;
            context.run = run.swap_roles();
            self.test_direction(context, input, cipher, &mut state)?;
            context.run = run;
        }
        self.test_direction(context, input, cipher, &mut state)?;
        Ok(state)
    }

    fn run_release(
        &self,
        context: &mut ExecutionContext,
        key: &ReleaseKey,
        _: &mut dyn ShardAccess,
    ) -> Result<()> {
        let sends_first = context.run.releases_first();
        if sends_first {
            context.send_release(&[key.expose_secret()])?;
        }
        if context.run.recipient() == Recipient::Peer {
            context.progress.outcome = Some(ReleaseOutcome::Output(OperationOutput::Nothing));
            return Ok(());
        }
        let peer_key = context.party.channel.recv_value::<Block>()?;
        context.progress.outcome = Some(ReleaseOutcome::Key(peer_key.into()));
        if context.run.recipient() == Recipient::Both && !sends_first {
            context.send_release(&[key.expose_secret()])?;
        }
        Ok(())
    }

    fn compute_output(
        &self,
        run: &RunParameters,
        _: &ItemSet,
        Released { mut state, mut cipher, .. }: Released<MatchState>,
    ) -> Result<OperationOutput> {
        cipher.decrypt(&mut state.encrypted);
        let item_count = run.spec.list.item_count;
        if self.0.selects_rows {
            let matches = Buffer::collect(
                state.local.iter().zip(&*state.encrypted).map(|(local, peer)| local ^ peer),
            );
            return Ok(OperationOutput::MatchingRecords(
                bits::iter_ones(&matches, item_count).collect(),
            ));
        }
        match state.local[0].wrapping_add(state.encrypted[0]).low_bits(run.get_count_bits()) {
            count if count > item_count as u64 => {
                Err(PeerViolation::CountTooLarge { count, item_count }.into())
            }
            count => Ok(OperationOutput::Count(count)),
        }
    }
}
