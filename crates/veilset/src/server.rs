//! One list that takes unions from many clients, each of which runs an ordinary [`Job`].
//!
//! A server states one batch size, to which every client pads, and only the server gets a result.
//! Its caller decides which clients to admit, and how often, between [`Server::negotiate`] and
//! [`PendingRun::run`].
//!
//! ```
//! use veilset::channel::Channel;
//! use veilset::lists::{ItemSet, Kind};
//! use veilset::server::Server;
//! use veilset::{Job, Operation, OperationOutput, Options, Recipient};
//!
//! let ours = ItemSet::parse(Kind::Ip, ["192.0.2.1", "192.0.2.2"])?;
//! let job = Job::new(Operation::Union, &ours, Options::new(Recipient::Me))?;
//! let server = Server::new(job, 16, std::num::NonZeroUsize::MIN)?;
//!
//! let (mut channel, mut client_channel) = Channel::pair();
//! std::thread::spawn(move || {
//!     let theirs = ItemSet::parse(Kind::Ip, ["192.0.2.2", "192.0.2.3"]).unwrap();
//!     let job = Job::new(Operation::Union, &theirs, Options::new(Recipient::Peer)).unwrap();
//!     job.run(&mut client_channel).unwrap();
//! });
//! let outcome = server.negotiate(&mut channel)?.run(&mut channel)?;
//! let OperationOutput::Union(union) = outcome.output else { unreachable!() };
//! assert_eq!(union.added.to_strings(), ["192.0.2.3"]);
//! assert_eq!(outcome.summary.report.peer_items, Some(16));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

use std::num::NonZeroUsize;

use veilset_channel::Channel;

use crate::error::{Error, JobError, Rejection, Result};
use crate::handshake::admission::{self, AdmissionRequest};
use crate::job::{Job, Outcome, validate};
use crate::planner::{self, Plan};
use crate::prefixes::CoveringShape;
use crate::report::Failure;
use crate::shard::ReconnectPolicy;
use crate::spec::{JobSpec, Parties, PartyParameters};
use crate::table::ServerTable;
use crate::types::{MAX_ITEMS, Recipient};

/// A list that is ready for any number of concurrent runs.
pub struct Server<'a> {
    job: Job<'a>,
    batch_size: usize,
    plan: Plan,
}

/// A client whose settings match. Nothing that depends on the server's list, not even its size,
/// has been sent yet.
pub struct PendingRun<'a> {
    job: &'a Job<'a>,
    request: AdmissionRequest,
}

/// The parameters of a run against a client with similar options.
fn predict_parties(spec: &JobSpec, batch_size: usize) -> Parties {
    let receiver = spec.get_parameters();
    Parties {
        sender: PartyParameters { item_count: batch_size, has_table: false, ..receiver },
        receiver,
    }
}

impl<'a> Server<'a> {
    /// Serves the union `job` to clients of up to `batch_size` items, and prepares what can be
    /// reused. The job's memory limit is for the prepared table and `concurrent_runs` together.
    pub fn new(mut job: Job<'a>, batch_size: usize, concurrent_runs: NonZeroUsize) -> Result<Self> {
        if !job.spec.operation.adds_peer_items || job.spec.options.result != Recipient::Me {
            return Err(JobError::NotAServerJob.into());
        }
        if let Some(protocol) =
            job.spec.options.protocol.filter(|protocol| !protocol.is_all_or_nothing())
        {
            return Err(JobError::ProtocolCannotBatch { protocol: protocol.name() }.into());
        }
        validate::check_range("batch", Some(batch_size), 1, MAX_ITEMS)?;

        let mut parties = predict_parties(&job.spec, batch_size);
        parties.receiver.has_table = true;
        let shape = CoveringShape::new(&job.spec, &parties);
        let test_sizes = shape.map_or(parties.get_sizes(), CoveringShape::get_test_sizes);
        let plan_runs = |has_table: bool| {
            let table_bytes = if has_table { ServerTable::estimate_memory(test_sizes) } else { 0 };
            let memory_limit =
                job.spec.memory_limit.saturating_sub(table_bytes) / concurrent_runs.get() as u64;
            let spec = JobSpec {
                memory_limit,
                can_spill: false,
                server_has_table: Some(has_table),
                ..job.spec.clone()
            };
            let parties = predict_parties(&spec, batch_size);
            let plan = planner::select_plan(&spec, &parties);
            let shortage = plan.find_shortage(&spec, &parties);
            (spec, plan, shortage)
        };
        let (spec, plan, shortage) = match plan_runs(true) {
            (spec, plan, None) if plan.protocol.has_table() => (spec, plan, None),
            _ => plan_runs(false),
        };
        job.spec = spec.clone();
        let input = job.prepare_input()?;
        if let Some(shortage) = shortage {
            let concurrent_runs = Some(concurrent_runs.get());
            return Err(JobError::InsufficientMemory { shortage, concurrent_runs }.into());
        }
        if spec.server_has_table == Some(true) {
            job.table =
                Some(spec.run_in_thread_pool(|| ServerTable::prepare(input, test_sizes, shape))??);
        }
        Ok(Self { job, batch_size, plan })
    }

    /// The job that each run executes.
    pub fn job(&self) -> &Job<'a> {
        &self.job
    }

    /// The plan for a client with similar options. One with a slower link may get another protocol.
    pub fn plan(&self) -> Plan {
        self.plan
    }

    /// Whether the table of `pir-elgamal` was prepared.
    pub fn has_table(&self) -> bool {
        self.job.table.is_some()
    }

    /// Compares settings with a client, and states the batch size. This is quick, and the client
    /// then waits until the server [runs](PendingRun::run) or [rejects](PendingRun::reject) it.
    pub fn negotiate(&self, channel: &mut Channel) -> Result<PendingRun<'_>> {
        let request = AdmissionRequest::receive(channel, &self.job.spec, self.batch_size)?;
        Ok(PendingRun { job: &self.job, request })
    }
}

impl PendingRun<'_> {
    /// Tells the client why there is no run, and returns the error that the client will show.
    pub fn reject(self, channel: &mut Channel, rejection: Rejection) -> Error {
        admission::send_rejection(channel, rejection)
    }

    /// Admits the client, runs the union and closes the channel.
    pub fn run(self, channel: &mut Channel) -> Result<Outcome, Failure> {
        let job = self.job;
        let session =
            self.request.admit(channel, &job.spec, job.table.as_ref().map(|table| table.seed));
        job.collect_outcome(|sink| {
            job.run_negotiated(channel, session, ReconnectPolicy::default(), &mut |_| {}, sink)
        })
    }
}
