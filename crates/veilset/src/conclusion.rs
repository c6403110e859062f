//! Ends a run: closes the connection, and only then does the work that depends on the result.

use veilset_blocks::Buffer;
use veilset_blocks::release::ReleaseKey;
use veilset_channel::{Channel, Meter};
use veilset_lists::{Batch, ItemSet};

use crate::alerts::{UnionInspector, Warning};
use crate::checkpoint::Checkpoint;
use crate::context::{ReleaseOutcome, ReleaseProgress, RunParameters};
use crate::disclosure;
use crate::error::{ErrorClass, PolicyViolation, Result};
use crate::operation::interface::Released;
use crate::output::{OperationOutput, ResultSink, ShardOutput};
use crate::report::{Failure, Report};
use crate::types::Recipient;

/// All that a finished run yields besides its result.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RunSummary {
    /// The record of the run.
    pub report: Report,
    /// What the user should know before relying on the result.
    pub warnings: Vec<Warning>,
    /// Why the result must not replace a blocklist unreviewed. The command line and Python then
    /// keep it aside and fail with [`Error::Policy`](crate::Error::Policy).
    pub policy_violation: Option<PolicyViolation>,
    /// The bytes written to sockets, TLS and keep-alives included. They vary between equal runs.
    pub wire_bytes_sent: u64,
}

/// What a party has of one shard after the release.
pub struct StoredShard<'a> {
    pub seed: [u8; 32],
    pub state: Checkpoint,
    pub reply: Option<Buffer<u8>>,
    pub items: ShardItems<'a>,
}

pub enum ShardItems<'a> {
    WholeList(&'a ItemSet),
    Shard(Batch),
}

/// The state of a run whose last message has been exchanged, or has failed.
pub struct Conclusion<'a> {
    pub run: RunParameters<'a>,
    pub progress: ReleaseProgress,
    /// Whether every message was exchanged.
    pub delivery: Result<()>,
    /// The meters of the connections that were lost.
    pub earlier_meters: Vec<Meter>,
}

impl Conclusion<'_> {
    /// `load_shard` is called for each shard in turn, if the outputs need it.
    pub fn conclude_run<'s>(
        mut self,
        channel: &mut Channel,
        load_shard: impl FnMut(usize) -> Result<StoredShard<'s>>,
        sink: &mut dyn ResultSink,
    ) -> Result<RunSummary, Failure> {
        let options = &self.run.spec.options;
        let mut inspector = UnionInspector::new(options.subdomains, options.widest);
        let mut close_warning = None;
        let result = self.close_channel(channel).and_then(|(outcome, warning)| {
            close_warning = warning;
            write_outputs(channel, &self.run, outcome, load_shard, &mut inspector, sink)
        });

        let mut report = disclosure::create_report(self.run.spec, self.run.session, &self.progress);
        self.earlier_meters.push(channel.meter());
        self.earlier_meters.iter().for_each(|meter| report.add_meter(meter));
        if let Err(error) = result {
            return Err(Failure::new(error, report));
        }
        let is_clamped =
            options.max_value.is_some_and(|max| self.run.spec.list.max_magnitude > max);
        let mut warnings = inspector.get_warnings();
        warnings.extend(is_clamped.then_some(Warning::ValuesClamped));
        warnings.extend(self.run.parties.get_epsilon().map(Warning::NoiseAdded));
        warnings.extend(close_warning);
        Ok(RunSummary {
            report,
            warnings,
            policy_violation: inspector.get_policy_violation(),
            wire_bytes_sent: self.earlier_meters.iter().map(|meter| meter.wire_bytes_sent).sum(),
        })
    }

    /// A failure after the outcome is known is an error only for a party whose purpose was to
    /// deliver a result.
    fn close_channel(
        &mut self,
        channel: &mut Channel,
    ) -> Result<(ReleaseOutcome, Option<Warning>)> {
        let Some(outcome) = self.progress.outcome.take() else {
            let error = self.delivery.clone().expect_err("a complete release has an outcome");
            if error.class() == ErrorClass::Policy {
                // The peer needs this party's share of the verdict to stop for the same reason.
                channel.shutdown().ok();
            }
            return Err(error);
        };
        let shutdown = channel.shutdown().map_err(Into::into);
        // The parties of a sharded run acknowledge the release, which makes the shutdown's own
        // confirmation redundant.
        let is_acknowledged = self.run.stage.is_some();
        match self.delivery.clone().and(if is_acknowledged { Ok(()) } else { shutdown }) {
            Ok(()) => Ok((outcome, None)),
            Err(error) if self.run.recipient() == Recipient::Peer => Err(error),
            Err(error) => Ok((outcome, Some(Warning::CloseUnconfirmed(error)))),
        }
    }
}

fn write_outputs<'s>(
    channel: &mut Channel,
    run: &RunParameters,
    outcome: ReleaseOutcome,
    mut load_shard: impl FnMut(usize) -> Result<StoredShard<'s>>,
    inspector: &mut UnionInspector,
    sink: &mut dyn ResultSink,
) -> Result<()> {
    let (schema, operation) =
        (run.spec.schema, crate::operation::find_implementation(run.spec.operation));
    let shard_count = run.session.plan.shard_count.unwrap_or(1);
    let keys = match outcome {
        ReleaseOutcome::Key(key) => {
            Buffer::collect(std::iter::repeat_n(key.expose_secret(), shard_count))
        }
        ReleaseOutcome::AttemptKeys(keys) => keys,
        ReleaseOutcome::Output(output) => {
            let items = &ItemSet::empty(schema);
            return Ok(sink.write_shard(ShardOutput { items, output, is_complete: true })?);
        }
    };
    channel.start_phase("merge");
    for (shard, &key) in keys.iter().enumerate() {
        let StoredShard { seed, state, reply, items } = load_shard(shard)?;
        let released =
            Released { state, cipher: ReleaseKey::from(key).derive_cipher(&seed), reply };
        let run = &RunParameters { seed, ..*run };
        let restored_items;
        let (items, output) = match items {
            ShardItems::WholeList(items) => {
                (items, operation.compute_output(run, items, released)?)
            }
            ShardItems::Shard(batch) => {
                let mut output = operation.compute_output(run, &batch.items, released)?;
                restored_items = operation.restore_items(schema, batch, &mut output);
                (&restored_items, output)
            }
        };
        if let OperationOutput::Union(union) = &output {
            inspector.inspect_additions(items, &union.added);
            inspector.inspect_left_out(&union.left_out);
        }
        sink.write_shard(ShardOutput { items, output, is_complete: run.stage.is_none() })?;
        channel.report_progress(shard as u64 + 1, shard_count as u64);
    }
    Ok(())
}
