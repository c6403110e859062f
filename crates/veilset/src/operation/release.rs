//! The release of the operations that transfer items: the sender's key and, if both parties get
//! the result, the receiver's reply.

use veilset_blocks::release::{ReleaseCipher, ReleaseKey};
use veilset_blocks::{Block, Buffer};

use super::interface::ShardAccess;
use crate::checkpoint::State;
use crate::context::{ExecutionContext, ReleaseOutcome, RunParameters};
use crate::error::Result;
use crate::input::LocalInput;
use crate::output::OperationOutput;
use crate::types::Recipient;

/// Builds the receiver's reply for one shard, with work that does not depend on the result.
pub type ReplyBuilder<S> =
    fn(&RunParameters, &LocalInput, S, &mut ReleaseCipher) -> Result<Buffer<u8>>;

/// Sends or receives the sender's key, and returns it.
pub fn exchange_key(context: &mut ExecutionContext, local_key: &ReleaseKey) -> Result<ReleaseKey> {
    if !context.run.is_sender() {
        return Ok(context.party.channel.recv_value::<Block>()?.into());
    }
    context.send_release(&[local_key.expose_secret()])?;
    Ok(local_key.expose_secret().into())
}

pub fn release_items<S: State>(
    context: &mut ExecutionContext,
    local_key: &ReleaseKey,
    shards: &mut dyn ShardAccess,
    reply_bytes: usize,
    build_reply: ReplyBuilder<S>,
) -> Result<()> {
    let key = exchange_key(context, local_key)?;
    let key_outcome = Some(ReleaseOutcome::Key(key.expose_secret().into()));
    match (context.run.recipient(), context.run.is_sender()) {
        (Recipient::Peer, _) => {
            context.progress.outcome = Some(ReleaseOutcome::Output(OperationOutput::Nothing));
        }
        (Recipient::Me, _) => context.progress.outcome = key_outcome,
        (Recipient::Both, true) => {
            context.start_phase("return");
            for shard in 0..shards.shard_count() {
                shards.save_reply(shard, context.party.recv(reply_bytes)?)?;
            }
            context.progress.outcome = key_outcome;
        }
        (Recipient::Both, false) => {
            // This party's result stands even if a reply cannot be delivered.
            context.progress.outcome = key_outcome;
            context.start_phase("return");
            for shard in 0..shards.shard_count() {
                let (seed, checkpoint) = shards.load_state(shard)?;
                let (run, state) =
                    (RunParameters { seed, ..context.run }, checkpoint.into_state()?);
                let reply = build_reply(
                    &run,
                    &shards.load_input(shard)?,
                    state,
                    &mut key.derive_cipher(&seed),
                )?;
                context.party.channel.wait_for_capacity()?;
                context.send_release(&reply[..reply_bytes])?;
            }
        }
    }
    Ok(())
}
