//! Runs the tasks of a sharded run one after another, on this machine.

use std::io;

use veilset_blocks::with_buffer_pool;
use veilset_channel::{Channel, Meter};
use veilset_lists::{Batch, Bins, Schema, SpillContext, SpillStore, read_ahead};

use super::scheduler::{Request, ShardScheduler};
use super::session::{self, ShardCheckpoint, ShardSession, ShardStore};
use crate::conclusion::{Conclusion, RunSummary};
use crate::context::ReleaseProgress;
use crate::disclosure;
use crate::error::{Error, ErrorClass, Result};
use crate::handshake::parameters::SessionParameters;
use crate::input::ShardInput;
use crate::output::ResultSink;
use crate::report::Failure;
use crate::spec::JobSpec;

/// Opens a new channel to the same peer, given the error that ended the last one.
pub type Reconnect<'a> = dyn FnMut(&Error) -> Result<Channel> + Send + 'a;

/// How a run's channel was opened, and how to replace it.
#[derive(Default)]
pub struct ReconnectPolicy<'a> {
    /// Whether this party opens the connections.
    pub is_dialer: bool,
    /// With this, a sharded run continues from its unfinished shards after a lost connection.
    pub reconnect: Option<&'a mut Reconnect<'a>>,
}

/// A list in batches, each with whether it is padding.
pub(crate) type PaddedBatches<'a> = Box<dyn Iterator<Item = io::Result<(Batch, bool)>> + Send + 'a>;

/// One stage's input, by shard. Real and dummy items take the same path.
struct StageInput {
    real: Bins,
    padding: Bins,
}

impl StageInput {
    fn new(schema: Schema, shard_count: usize, spill: &SpillContext) -> Self {
        let create_bins = || Bins::new(schema, shard_count, spill);
        Self { real: create_bins(), padding: create_bins() }
    }

    fn push_batch(&mut self, batch: &Batch, is_padding: bool, shards: &[u32]) -> io::Result<()> {
        if is_padding { &mut self.padding } else { &mut self.real }.push(batch, shards)
    }
}

/// What this party has of the current stage.
struct Storage {
    input: StageInput,
    records: SpillStore,
    /// For each shard, the index in `records` of its checkpoint and of its reply.
    checkpoints: Vec<usize>,
    replies: Vec<Option<usize>>,
}

impl Storage {
    fn new(input: StageInput, spill: &SpillContext) -> Self {
        let shard_count = input.real.bin_count();
        let (checkpoints, replies) = (vec![0; shard_count], vec![None; shard_count]);
        Self { input, records: SpillStore::new(spill), checkpoints, replies }
    }
}

impl ShardStore for Storage {
    fn load_checkpoint(&mut self, shard: usize) -> Result<ShardCheckpoint> {
        self.records.visit_record(self.checkpoints[shard], ShardCheckpoint::from_bytes)?
    }

    fn load_input(&mut self, shard: usize) -> Result<ShardInput> {
        Ok(ShardInput {
            real: self.input.real.load(shard)?,
            padding: self.input.padding.load(shard)?,
        })
    }

    fn save_reply(&mut self, shard: usize, reply: &[u8]) -> Result<()> {
        self.replies[shard] = Some(self.records.push(&[reply])?);
        Ok(())
    }

    fn load_reply(&mut self, shard: usize) -> Result<Option<Vec<u8>>> {
        Ok(self.replies[shard].map(|record| self.records.read(record)).transpose()?)
    }
}

struct Executor<'a> {
    session: &'a ShardSession<'a>,
    spill: &'a SpillContext,
    scheduler: ShardScheduler,
    storage: Storage,
    progress: ReleaseProgress,
    /// The meters of the connections that were lost.
    earlier_meters: Vec<Meter>,
    /// Whether this party, as the follower, is waiting for a request.
    is_awaiting_request: bool,
}

pub(crate) fn run_shards(
    channel: &mut Channel,
    mut policy: ReconnectPolicy,
    spec: &JobSpec,
    parameters: SessionParameters,
    (batches, spill): (PaddedBatches, &SpillContext),
    sink: &mut dyn ResultSink,
) -> Result<RunSummary, Failure> {
    let session = ShardSession::new(spec, parameters, channel);
    channel.start_phase("split");
    let create_failure = |error: Error| {
        let mut report = disclosure::create_report(spec, &parameters, &ReleaseProgress::default());
        report.add_meter(&channel.meter());
        Failure::new(error, report)
    };
    let session = &session.map_err(create_failure)?;
    let mut executor =
        Executor::new(session, spec.schema, batches, spill).map_err(create_failure)?;
    // A server accepts one connection for each secret.
    let reconnect = policy.reconnect.take().filter(|_| parameters.batch_size.is_none());
    let delivery = executor.run_with_reconnection(channel, reconnect);

    let Executor { mut storage, progress, earlier_meters, .. } = executor;
    let has_spare_memory = 3.0 * parameters.plan.cost.memory <= spec.memory_limit as f64;
    let conclusion = Conclusion { run: session.get_last_run(), progress, delivery, earlier_meters };
    std::thread::scope(|scope| {
        // Loading starts at the first call, which comes after the channel is closed.
        let mut shards =
            Some((0..session.shard_count()).map(|shard| session::load_shard(&mut storage, shard)));
        let mut prefetched = None;
        let load_shard = |_| {
            let start =
                || read_ahead(scope, shards.take().expect("the first call"), has_spare_memory);
            prefetched.get_or_insert_with(start).next().expect("each shard is loaded once")
        };
        conclusion.conclude_run(channel, load_shard, sink)
    })
}

impl<'a> Executor<'a> {
    fn new(
        session: &'a ShardSession<'a>,
        schema: Schema,
        batches: PaddedBatches,
        spill: &'a SpillContext,
    ) -> Result<Self> {
        let mut input = StageInput::new(schema, session.shard_count(), spill);
        for batch in batches {
            let (batch, is_padding) = batch?;
            input.push_batch(&batch, is_padding, &session.assign_shards(0, &batch.items))?;
        }
        Ok(Self {
            session,
            spill,
            scheduler: session.create_scheduler(),
            storage: Storage::new(input, spill),
            progress: ReleaseProgress::default(),
            earlier_meters: Vec::new(),
            is_awaiting_request: false,
        })
    }

    fn run_with_reconnection(
        &mut self,
        channel: &mut Channel,
        mut reconnect: Option<&mut Reconnect>,
    ) -> Result<()> {
        loop {
            let result = with_buffer_pool(|| self.run_tasks(channel)).and_then(|()| {
                self.session.run_release(channel, &mut self.storage, &mut self.progress)
            });
            let may_retry = self.earlier_meters.len() < self.scheduler.max_attempts();
            let (cause, reconnect) = match (result, &mut reconnect) {
                (Err(cause), Some(reconnect)) if cause.is_connection_loss() && may_retry => {
                    (cause, reconnect)
                }
                (result, _) => return result,
            };
            let cause = match cause {
                Error::Channel(veilset_channel::Error::Closed) if self.is_awaiting_request => {
                    Error::ClosedBetweenShards
                }
                cause => cause,
            };
            // The old connection is dropped first, so that the peer sees it end.
            self.earlier_meters.push(std::mem::replace(channel, Channel::pair().0).meter());
            self.scheduler.clear_pending_tasks();
            *channel = reconnect(&cause).map_err(|error| match error.class() {
                ErrorClass::Network => {
                    Error::ReconnectFailed { cause: cause.into(), error: error.into() }
                }
                _ => error,
            })?;
        }
    }

    /// Runs tasks until both parties have the same attempt at each.
    fn run_tasks(&mut self, channel: &mut Channel) -> Result<()> {
        loop {
            let request = if self.session.is_leader() {
                let request = self.scheduler.pop_request();
                self.session.send_request(channel, request)?;
                request
            } else {
                self.is_awaiting_request = true;
                self.session.receive_request(channel)?
            };
            self.is_awaiting_request = false;
            if let Request::Attempt(task) = request {
                self.run_attempt(channel, task)?;
                continue;
            }
            let peer_attempts =
                self.session.exchange_attempts(channel, self.scheduler.attempts())?;
            if self.scheduler.reconcile(&peer_attempts)?.is_empty() {
                return Ok(());
            }
        }
    }

    fn run_attempt(&mut self, channel: &mut Channel, task: usize) -> Result<()> {
        let (stage, shard) = (task / self.session.shard_count(), task % self.session.shard_count());
        if self.scheduler.begin_attempt(task, 1)? {
            self.start_stage(stage)?;
        }
        let (finished_count, task_count) =
            (self.scheduler.count_finished_tasks(), self.scheduler.task_count());
        channel.report_progress(finished_count as u64, task_count as u64);
        let checkpoint =
            self.session.run_attempt(channel, task, &self.storage.load_input(shard)?)?;
        self.storage.checkpoints[shard] =
            checkpoint.write_slices(|slices| self.storage.records.push(slices))?;
        self.scheduler.record_attempt(task, Some(checkpoint.attempt));
        Ok(())
    }

    fn start_stage(&mut self, stage: usize) -> Result<()> {
        let mut input = None;
        for shard in 0..self.session.shard_count() {
            let (previous, checkpoint) =
                (self.storage.load_input(shard)?, self.storage.load_checkpoint(shard)?);
            let ShardInput { real, padding } =
                self.session.derive_next_stage(previous, checkpoint)?;
            let input = input.get_or_insert_with(|| {
                StageInput::new(real.items.schema(), self.session.shard_count(), self.spill)
            });
            for (batch, is_padding) in [(real, false), (padding, true)] {
                input.push_batch(
                    &batch,
                    is_padding,
                    &self.session.assign_shards(stage, &batch.items),
                )?;
            }
        }
        self.storage = Storage::new(input.expect("there is a shard"), self.spill);
        Ok(())
    }
}
