//! One party's part in one run: validated and prepared before connecting, then run over a channel.

mod prepare;
pub(crate) mod validate;

use veilset_channel::Channel;
use veilset_lists::{ItemSet, RecordKeys, RecordSet, Schema, SpillContext};

use self::prepare::StagedList;
use crate::collector::ResultCollector;
use crate::conclusion::RunSummary;
use crate::error::{Error, JobError, Result};
use crate::estimate::{self, RunEstimate};
use crate::handshake::parameters::SessionParameters;
use crate::input::{BatchSource, LocalInput, MemoryList};
use crate::operation::Operation;
use crate::options::Options;
use crate::output::{OperationOutput, ResultSink};
use crate::records::PreparedRecords;
use crate::report::{Failure, Report};
use crate::shard::executor::{self, PaddedBatches, ReconnectPolicy};
use crate::spec::{JobSpec, RecordLayout};
use crate::summary::ListSummary;
use crate::table::ServerTable;
use crate::types::Role;
use crate::unsharded::{self, WholeList};
use crate::{disclosure, handshake};

/// An operation on a list, validated and prepared.
///
/// Preparing takes a time that depends on the list's true size, so make the job before the peer
/// can connect.
pub struct Job<'a> {
    pub(crate) spec: JobSpec,
    source: Source<'a>,
    spill: Option<SpillContext>,
    /// For a run that is not sharded, if there can be one.
    input: Option<LocalInput<'a>>,
    /// For a sharded run, if the list is padded.
    staged: Option<StagedList>,
    records: Option<PreparedRecords<'a>>,
    pub(crate) table: Option<ServerTable>,
}

#[derive(Clone, Copy)]
enum Source<'a> {
    Memory(MemoryList<'a>),
    Batches(&'a dyn BatchSource),
}

/// What a finished run yields.
#[derive(Debug)]
pub struct Outcome {
    /// This party's result.
    pub output: OperationOutput,
    /// The report, the warnings and the policy verdict.
    pub summary: RunSummary,
}

/// Receives the estimate of a negotiated run.
pub(crate) type EstimateObserver<'a> = dyn FnMut(&RunEstimate) + Send + 'a;

impl<'a> Source<'a> {
    fn new(source: &'a dyn BatchSource) -> Self {
        source.as_memory().map_or(Self::Batches(source), Self::Memory)
    }

    fn as_batches(&self) -> &dyn BatchSource {
        match self {
            Self::Memory(list) => list,
            Self::Batches(source) => *source,
        }
    }
}

fn create_spec(
    operation: Operation,
    schema: Schema,
    list: ListSummary,
    options: Options,
) -> JobSpec {
    JobSpec {
        operation: operation.descriptor(),
        schema,
        list,
        offered_count: list.item_count,
        records: RecordLayout::default(),
        memory_limit: options.get_memory_limit(),
        options,
        is_in_memory: false,
        is_spilled: false,
        can_spill: true,
        server_has_table: None,
    }
}

fn validate_source(
    operation: Operation,
    source: &dyn BatchSource,
    options: Options,
    can_spill: bool,
) -> Result<JobSpec> {
    let (summary, list) = (ListSummary::from_source(source)?, source.as_memory());
    let spec = JobSpec {
        is_in_memory: list.is_some(),
        is_spilled: list.is_none(),
        can_spill,
        ..create_spec(operation, source.schema(), summary, options)
    };
    validate::validate_spec(&spec, list)?;
    Ok(spec)
}

impl<'a> Job<'a> {
    /// A job that keeps everything in memory, its shards included.
    pub fn new(
        operation: Operation,
        source: &'a dyn BatchSource,
        options: Options,
    ) -> Result<Self> {
        Self::from_source(operation, source, options, None)
    }

    /// Like [`Job::new`], with a value for each item in the set's order, for `sum` or `shares`.
    /// The party with the values is the sender.
    pub fn with_values(
        operation: Operation,
        items: &'a ItemSet,
        values: &'a [i64],
        options: Options,
    ) -> Result<Self> {
        Self::prepare(
            operation,
            Source::Memory(MemoryList { items, values: Some(values) }),
            options,
            None,
        )
    }

    /// Like [`Job::new`], in bounded memory: what a sharded run must keep goes to `spill`.
    pub fn with_spill(
        operation: Operation,
        source: &'a dyn BatchSource,
        options: Options,
        spill: &SpillContext,
    ) -> Result<Self> {
        Self::from_source(operation, source, options, Some(spill.clone()))
    }

    fn from_source(
        operation: Operation,
        source: &'a dyn BatchSource,
        options: Options,
        spill: Option<SpillContext>,
    ) -> Result<Self> {
        match source.as_records() {
            Some(records) => Self::with_records(operation, records, options),
            None => Self::prepare(operation, Source::new(source), options, spill),
        }
    }

    /// A job on records in memory: a `sum` with several value columns or with groups, or a `sum`,
    /// `count` or `intersect` that matches by any of several keys.
    pub fn with_records(
        operation: Operation,
        records: &'a RecordSet,
        options: Options,
    ) -> Result<Self> {
        let (keys, summary) = (records.keys(), ListSummary::from_records(records));
        let mut spec = JobSpec {
            is_in_memory: true,
            can_spill: false,
            ..create_spec(operation, keys.schema(), summary, options)
        };
        spec.records.extra_value_count = records.value_count().saturating_sub(1);
        spec.records.group_count = records.labels().map(<[String]>::len);
        if let RecordKeys::Any(kinds) = records.layout() {
            (spec.operation, spec.records.any_kinds) =
                (operation.get_match_any_descriptor(), kinds.clone());
        }
        let list = MemoryList { items: keys, values: None };
        validate::check_records(&spec)?;
        validate::validate_spec(&spec, Some(list))?;
        let input = prepare::prepare_keys(&spec, records)?;
        let records = Some(PreparedRecords::new(records, &spec.get_parameters(), &input)?);
        Ok(Self {
            spec,
            source: Source::Memory(list),
            spill: None,
            input: Some(input),
            staged: None,
            records,
            table: None,
        })
    }

    /// Does the checks of [`Job::with_spill`], and prepares nothing.
    pub fn validate(
        operation: Operation,
        source: &dyn BatchSource,
        options: Options,
    ) -> Result<JobSpec> {
        match source.as_records() {
            Some(records) => Job::with_records(operation, records, options).map(|job| job.spec),
            None => validate_source(operation, source, options, true),
        }
    }

    /// Validates a job whose items the caller passes in shard by shard: see [`shard`](crate::shard).
    pub fn validate_summary(
        operation: Operation,
        schema: Schema,
        list: ListSummary,
        options: Options,
    ) -> Result<JobSpec> {
        let spec = create_spec(operation, schema, list, options);
        validate::validate_spec(&spec, None)?;
        Ok(spec)
    }

    fn prepare(
        operation: Operation,
        source: Source<'a>,
        options: Options,
        spill: Option<SpillContext>,
    ) -> Result<Self> {
        let spec = validate_source(operation, source.as_batches(), options, spill.is_some())?;
        let staged = (spec.options.pad_to.is_some() && spec.can_shard())
            .then(|| StagedList::new(&spec, source.as_batches(), spill.as_ref()))
            .transpose()?;
        let mut job = Self { spec, source, spill, input: None, staged, records: None, table: None };
        if !job.spec.get_parameters().needs_shards {
            job.prepare_input()?;
        }
        Ok(job)
    }

    /// Prepares the input of a run that is not sharded, unless that is done.
    pub(crate) fn prepare_input(&mut self) -> Result<&LocalInput<'a>> {
        let input = match self.input.take() {
            Some(input) => input,
            None => prepare::prepare_input(&self.spec, self.get_memory_list()?)?,
        };
        self.spec.offered_count = input.real_count;
        Ok(self.input.insert(input))
    }

    fn get_memory_list(&self) -> Result<MemoryList<'a>> {
        match self.source {
            Source::Memory(list) => Ok(list),
            Source::Batches(_) => Err(JobError::ListNotInMemory.into()),
        }
    }

    /// The job without its items.
    pub fn spec(&self) -> &JobSpec {
        &self.spec
    }

    /// The report of a run that has not connected.
    pub fn create_report(&self) -> Report {
        disclosure::create_initial_report(&self.spec)
    }

    /// Runs a job whose list is in memory against the peer's, and closes the channel, which must be
    /// authenticated and encrypted.
    pub fn run(&self, channel: &mut Channel) -> Result<Outcome, Failure> {
        self.collect_outcome(|sink| self.run_into(channel, ReconnectPolicy::default(), sink))
    }

    /// Like [`Job::run`], for a list of any size. The result goes to `sink`, such as a
    /// [`ResultCollector`], after the channel is closed.
    pub fn run_into(
        &self,
        channel: &mut Channel,
        policy: ReconnectPolicy,
        sink: &mut dyn ResultSink,
    ) -> Result<RunSummary, Failure> {
        self.run_observed(channel, policy, &mut |_| {}, sink)
    }

    /// Calls `run` with a sink, and loads the result into memory.
    pub(crate) fn collect_outcome(
        &self,
        run: impl FnOnce(&mut dyn ResultSink) -> Result<RunSummary, Failure>,
    ) -> Result<Outcome, Failure> {
        let list =
            self.get_memory_list().map_err(|error| Failure::new(error, self.create_report()))?;
        let mut collector = ResultCollector::new(&SpillContext::in_memory());
        let summary = run(&mut collector)?;
        match collector.finish().and_then(|result| result.load(list.items)) {
            Ok(output) => Ok(Outcome { output, summary }),
            Err(error) => Err(Failure::new(error.into(), summary.report)),
        }
    }

    pub(crate) fn run_observed(
        &self,
        channel: &mut Channel,
        policy: ReconnectPolicy,
        on_estimate: &mut EstimateObserver,
        sink: &mut dyn ResultSink,
    ) -> Result<RunSummary, Failure> {
        let session = handshake::negotiate_session(channel, &self.spec, policy.is_dialer);
        self.run_negotiated(channel, session, policy, on_estimate, sink)
    }

    /// Runs the job after a handshake, which may have failed.
    pub(crate) fn run_negotiated(
        &self,
        channel: &mut Channel,
        session: Result<SessionParameters>,
        policy: ReconnectPolicy,
        on_estimate: &mut EstimateObserver,
        sink: &mut dyn ResultSink,
    ) -> Result<RunSummary, Failure> {
        let create_failure =
            |error: Error| Failure::new(error, disclosure::create_handshake_report(&self.spec));
        let mut session = session.map_err(create_failure)?;
        let estimate = RunEstimate::new(&self.spec, &session);
        on_estimate(&estimate);
        let disk_check = self
            .spill
            .as_ref()
            .map_or(Ok(()), |spill| estimate::check_disk_space(spill, estimate.disk_bytes));
        session.confirm_plan(channel, &self.spec, disk_check).map_err(create_failure)?;

        // A server's client learns only now to which count it must pad.
        let client_job = match session.batch_size.filter(|_| session.role == Role::Sender) {
            Some(batch_size) => {
                Some(self.pad_to_batch(batch_size, &session).map_err(create_failure)?)
            }
            None => None,
        };
        let job = client_job.as_ref().unwrap_or(self);
        let run = || job.run_plan(channel, &self.spec, session, policy, sink);
        self.spec.run_in_thread_pool(run).map_err(create_failure)?
    }

    /// A copy of this job, with the input that `session` needs padded to `batch_size`.
    fn pad_to_batch(&self, batch_size: usize, session: &SessionParameters) -> Result<Self> {
        let mut spec = self.spec.clone();
        spec.options.pad_to = Some(batch_size);
        let (input, staged) = match &self.input {
            Some(input) if !session.plan.is_sharded() => {
                (Some(prepare::pad_input(&spec, input)?), None)
            }
            _ => {
                (None, Some(StagedList::new(&spec, self.source.as_batches(), self.spill.as_ref())?))
            }
        };
        Ok(Self {
            spec,
            source: self.source,
            spill: self.spill.clone(),
            input,
            staged,
            records: None,
            table: None,
        })
    }

    fn run_plan(
        &self,
        channel: &mut Channel,
        spec: &JobSpec,
        session: SessionParameters,
        policy: ReconnectPolicy,
        sink: &mut dyn ResultSink,
    ) -> Result<RunSummary, Failure> {
        if let (Source::Memory(list), Some(input), false) =
            (self.source, &self.input, session.plan.is_sharded())
        {
            let list = WholeList {
                items: list.items,
                input,
                table: self.table.as_ref(),
                records: self.records.as_ref(),
            };
            return unsharded::run_whole_list(channel, spec, &session, list, sink);
        }
        let in_memory = SpillContext::in_memory();
        let input: (PaddedBatches, _) = match &self.staged {
            Some(staged) => (staged.read_batches(), &staged.spill),
            None => {
                let batches =
                    self.source.as_batches().read_batches().map(|batch| Ok((batch?, false)));
                (Box::new(batches), self.spill.as_ref().unwrap_or(&in_memory))
            }
        };
        executor::run_shards(channel, policy, spec, session, input, sink)
    }
}

/// Runs two jobs against each other in this process, without a network.
pub fn run_locally(jobs: [&Job; 2]) -> [Result<Outcome, Failure>; 2] {
    let (first, second) = Channel::pair();
    std::thread::scope(|scope| {
        let parties = [(jobs[0], first), (jobs[1], second)];
        let threads = parties.map(|(job, mut channel)| scope.spawn(move || job.run(&mut channel)));
        threads.map(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    })
}

#[cfg(test)]
mod tests {
    use veilset_lists::Kind;

    use super::*;
    use crate::planner;
    use crate::spec::{Parties, PartyParameters};
    use crate::types::Recipient;

    #[test]
    fn a_party_without_ifma_turns_the_plan_from_the_curve() {
        let (items, bandwidth) = (ItemSet::empty(Kind::Md5), "100mbit".parse().unwrap());
        let options = Options { bandwidth, ..Options::new(Recipient::Me) };
        let spec = Job::validate(Operation::Union, &items, options).unwrap();
        let select_protocol = |processors: [bool; 2]| {
            let [sender, receiver] = processors.map(|has_ifma| PartyParameters {
                item_count: 1 << 14,
                has_ifma,
                ..spec.get_parameters()
            });
            planner::select_plan(&spec, &Parties { sender, receiver }).protocol.name()
        };
        assert_eq!(select_protocol([true, true]), "pir-elgamal");
        assert_eq!([[false, true], [true, false]].map(select_protocol), ["bitshuffle"; 2]);
    }
}
