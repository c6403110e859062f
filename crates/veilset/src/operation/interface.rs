//! The trait that every operation implements, and its type-erased form for the registry.

use veilset_blocks::release::{ReleaseCipher, ReleaseKey};
use veilset_blocks::{Block, Buffer};
use veilset_lists::{Batch, ItemSet, Schema};

use crate::checkpoint::{Checkpoint, State};
use crate::context::{ExecutionContext, RunParameters};
use crate::error::Result;
use crate::input::{LocalInput, ShardInput};
use crate::output::OperationOutput;
use crate::policy;
use crate::spec::OperationDescriptor;

/// What turns membership bits into a result. It serves every protocol, since open bits are shared
/// bits of which the sender's share is zero.
///
/// The peer can time the first two phases, so their work must not depend on the overlap or on the
/// number of dummy items. The third runs after the connection is closed.
pub trait SetOperation: Sync {
    /// What a party keeps from an exchange.
    type State: State;

    fn descriptor(&self) -> &'static OperationDescriptor;

    /// Runs the membership test, and transfers data encrypted under `cipher`. It shows neither
    /// party anything. A sharded run calls it for each shard before its one release.
    fn run_exchange(
        &self,
        context: &mut ExecutionContext,
        input: &LocalInput,
        cipher: &mut ReleaseCipher,
    ) -> Result<Self::State>;

    /// Sends and receives the messages that disclose the result, and sets `context.progress`.
    fn run_release(
        &self,
        context: &mut ExecutionContext,
        key: &ReleaseKey,
        shards: &mut dyn ShardAccess,
    ) -> Result<()>;

    /// Decrypts one shard's state, if the release ended with a key.
    fn compute_output(
        &self,
        run: &RunParameters,
        items: &ItemSet,
        released: Released<Self::State>,
    ) -> Result<OperationOutput>;

    /// With several stages: what a shard of one stage contributes to the input of the next.
    fn derive_next_stage(&self, input: ShardInput, _state: Self::State) -> Result<ShardInput> {
        Ok(input)
    }

    /// With several stages: the list's items behind a last stage's `batch`, to which this makes
    /// `output` refer.
    fn restore_items(
        &self,
        _schema: Schema,
        batch: Batch,
        _output: &mut OperationOutput,
    ) -> ItemSet {
        batch.items
    }
}

/// What a party has of one shard after the release.
pub struct Released<S> {
    pub state: S,
    pub cipher: ReleaseCipher,
    /// At the sender, if both parties get the result: the receiver's copy of it.
    pub reply: Option<Buffer<u8>>,
}

/// The shards of the last stage during the release. A run that is not sharded has one.
pub trait ShardAccess {
    fn shard_count(&self) -> usize;

    /// The seed of the shard's exchange, and a copy of its state.
    fn load_state(&mut self, shard: usize) -> Result<([u8; 32], Checkpoint)>;

    fn load_input(&mut self, shard: usize) -> Result<LocalInput<'_>>;

    fn save_reply(&mut self, shard: usize, reply: Buffer<u8>) -> Result<()>;
}

/// Adapts an operation to the registry, in which every state is a [`Checkpoint`], and puts the
/// release policies before its release.
pub struct Erased<O>(pub O);

pub type DynOperation = dyn SetOperation<State = Checkpoint>;

impl<O: SetOperation> SetOperation for Erased<O> {
    type State = Checkpoint;

    fn descriptor(&self) -> &'static OperationDescriptor {
        self.0.descriptor()
    }

    fn run_exchange(
        &self,
        context: &mut ExecutionContext,
        input: &LocalInput,
        cipher: &mut ReleaseCipher,
    ) -> Result<Checkpoint> {
        let state =
            veilset_blocks::with_buffer_pool(|| self.0.run_exchange(context, input, cipher))?;
        let overlap_shares = Buffer::from(&std::mem::take(&mut context.overlap_shares)[..]);
        Ok(Checkpoint::from_state(state, overlap_shares))
    }

    fn run_release(
        &self,
        context: &mut ExecutionContext,
        key: &ReleaseKey,
        shards: &mut dyn ShardAccess,
    ) -> Result<()> {
        let mut overlap_shares = Vec::<Block>::new();
        for shard in (0..shards.shard_count()).filter(|_| context.run.parties.needs_overlap()) {
            let shares = shards.load_state(shard)?.1.into_overlap_shares();
            overlap_shares.resize(shares.len(), 0);
            overlap_shares
                .iter_mut()
                .zip(&*shares)
                .for_each(|(total, share)| *total = total.wrapping_add(*share));
        }
        // Without a condition on the overlap, each group is compared as if it were empty.
        let group_count = context.run.parties.sender.terms.get_group_count();
        overlap_shares.resize(group_count.unwrap_or(overlap_shares.len()), 0);
        context.pass_shares = policy::enforce_policies(context, &overlap_shares)?;
        self.0.run_release(context, key, shards)
    }

    fn compute_output(
        &self,
        run: &RunParameters,
        items: &ItemSet,
        Released { state, cipher, reply }: Released<Checkpoint>,
    ) -> Result<OperationOutput> {
        self.0.compute_output(run, items, Released { state: state.into_state()?, cipher, reply })
    }

    fn derive_next_stage(&self, input: ShardInput, state: Checkpoint) -> Result<ShardInput> {
        self.0.derive_next_stage(input, state.into_state()?)
    }

    fn restore_items(&self, schema: Schema, batch: Batch, output: &mut OperationOutput) -> ItemSet {
        self.0.restore_items(schema, batch, output)
    }
}
