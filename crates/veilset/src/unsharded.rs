//! A run on whole lists in memory: one exchange and the release.

use veilset_blocks::Buffer;
use veilset_blocks::release::ReleaseKey;
use veilset_channel::Channel;
use veilset_lists::ItemSet;

use crate::checkpoint::Checkpoint;
use crate::conclusion::{Conclusion, RunSummary, ShardItems, StoredShard};
use crate::context::{ExecutionContext, ReleaseProgress, RunParameters};
use crate::error::Result;
use crate::handshake::parameters::SessionParameters;
use crate::input::LocalInput;
use crate::operation::{self, interface::ShardAccess};
use crate::output::ResultSink;
use crate::records::PreparedRecords;
use crate::report::Failure;
use crate::spec::JobSpec;
use crate::table::ServerTable;

/// A list in memory, with what was prepared from it.
pub struct WholeList<'a> {
    pub items: &'a ItemSet,
    pub input: &'a LocalInput<'a>,
    pub table: Option<&'a ServerTable>,
    pub records: Option<&'a PreparedRecords<'a>>,
}

struct SingleShard<'a> {
    seed: [u8; 32],
    input: &'a LocalInput<'a>,
    state: Checkpoint,
    reply: Option<Buffer<u8>>,
}

impl ShardAccess for SingleShard<'_> {
    fn shard_count(&self) -> usize {
        1
    }

    fn load_state(&mut self, _: usize) -> Result<([u8; 32], Checkpoint)> {
        Ok((self.seed, self.state.clone()))
    }

    fn load_input(&mut self, _: usize) -> Result<LocalInput<'_>> {
        Ok(self.input.to_borrowed())
    }

    fn save_reply(&mut self, _: usize, reply: Buffer<u8>) -> Result<()> {
        self.reply = Some(reply);
        Ok(())
    }
}

pub fn run_whole_list(
    channel: &mut Channel,
    spec: &JobSpec,
    session: &SessionParameters,
    WholeList { items, input, table, records }: WholeList,
    sink: &mut dyn ResultSink,
) -> Result<RunSummary, Failure> {
    // The stages share the budget for failures.
    let run = RunParameters::new(spec, session, spec.operation.stage_count);
    let mut progress = ReleaseProgress::default();
    let mut shard =
        SingleShard { seed: run.seed, input, state: Checkpoint::default(), reply: None };
    let mut exchange_messages = || {
        let (operation, key) =
            (operation::find_implementation(spec.operation), ReleaseKey::generate()?);
        let context = &mut ExecutionContext {
            table,
            records,
            ..ExecutionContext::new(channel, run, &mut progress)?
        };
        shard.state = operation.run_exchange(context, input, &mut key.derive_cipher(&run.seed))?;
        operation.run_release(context, &key, &mut shard)
    };
    let delivery = exchange_messages();
    let load_shard = |_| {
        let (state, reply) = (std::mem::take(&mut shard.state), shard.reply.take());
        Ok(StoredShard { seed: run.seed, state, reply, items: ShardItems::WholeList(items) })
    };
    Conclusion { run, progress, delivery, earlier_meters: Vec::new() }
        .conclude_run(channel, load_shard, sink)
}
