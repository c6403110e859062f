//! Connects, runs a job, reconnects and closes, for every frontend.

use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use veilset_channel::group::Group;
use veilset_channel::{CancellationToken, Channel, ConnectionEvent, ProgressEvent};

use crate::conclusion::RunSummary;
use crate::connection::Endpoint;
use crate::error::{Error, Result};
use crate::estimate::RunEstimate;
use crate::job::{Job, Outcome};
use crate::multiparty::{GroupJob, GroupOutcome};
use crate::output::ResultSink;
use crate::provenance::PeerIdentity;
use crate::report::{Failure, Report};
use crate::shard::ReconnectPolicy;

/// A peer that has closed its connection between shards is reported only if it is absent this long.
const NEXT_CONNECTION_DELAY: Duration = Duration::from_secs(10);

/// What a [`Session`] reports to its observer.
#[derive(Debug)]
#[non_exhaustive]
pub enum SessionEvent {
    /// The wait for the peer has started.
    Connecting,
    /// The wait continues, or a connection was rejected.
    Waiting(ConnectionEvent),
    /// The handshake has produced a plan.
    Negotiated(RunEstimate),
    /// A phase has started or advanced.
    Progress(ProgressEvent),
    /// A sharded run has lost its connection, and waits for a new one.
    Reconnecting {
        /// Why the connection ended.
        cause: Error,
        /// How long it waits.
        timeout: Duration,
    },
}

/// One run against the peer, or with the group, at an [`Endpoint`].
pub struct Session {
    endpoint: Endpoint,
    token: CancellationToken,
    start_time: SystemTime,
    observer: Arc<dyn Fn(SessionEvent) + Send + Sync>,
}

impl Session {
    /// `token` cancels the session from another thread, or carries its deadline.
    pub fn new(endpoint: Endpoint, token: CancellationToken) -> Self {
        Self { endpoint, token, start_time: SystemTime::now(), observer: Arc::new(|_| {}) }
    }

    /// Has `observer` called for each event, on any of the run's threads.
    #[must_use]
    pub fn with_observer(self, observer: impl Fn(SessionEvent) + Send + Sync + 'static) -> Self {
        Self { observer: Arc::new(observer), ..self }
    }

    /// Waits for the peer, runs `job`, closes the connection and passes the result to `sink`.
    pub fn run_job(self, job: &Job, sink: &mut dyn ResultSink) -> Result<RunSummary, Failure> {
        let mut channel =
            self.open_channel().map_err(|error| self.create_failure(error, job.create_report()))?;
        let mut reconnect = |cause: &Error| self.reopen_channel(cause.clone());
        let policy = ReconnectPolicy {
            is_dialer: self.endpoint.is_dialer(),
            reconnect: Some(&mut reconnect),
        };
        let mut on_estimate =
            |estimate: &RunEstimate| (self.observer)(SessionEvent::Negotiated(*estimate));
        let mut outcome = job.run_observed(&mut channel, policy, &mut on_estimate, sink);
        let report =
            outcome.as_mut().map_or_else(|failure| &mut *failure.report, |run| &mut run.report);
        self.complete_report(report, self.endpoint.peer_identity().cloned());
        outcome
    }

    /// Like [`Session::run_job`], for a job whose list and result are in memory.
    pub fn run_in_memory(self, job: &Job) -> Result<Outcome, Failure> {
        job.collect_outcome(|sink| self.run_job(job, sink))
    }

    /// Waits for the group, or for the peer if the endpoint has a secret or certificates, and runs
    /// `job`. A lost connection ends the run.
    pub fn run_group_job(self, job: &GroupJob) -> Result<GroupOutcome, Failure> {
        let create_failure = |error| self.create_failure(error, job.create_report());
        let (mut outcome, identity) = match self.endpoint.peer_identity() {
            Some(identity) => {
                let channel = self.open_channel().map_err(create_failure)?;
                (job.run_over_channel(channel), identity.clone())
            }
            None => {
                let mut group = self.open_group().map_err(create_failure)?;
                let names = group.peer_ids().map(|id| group.member_name(id).to_owned()).collect();
                (job.run(&mut group), PeerIdentity::MemberNames(names))
            }
        };
        let report = outcome
            .as_mut()
            .map_or_else(|failure| &mut *failure.report, |run| &mut run.summary.report);
        self.complete_report(report, Some(identity));
        outcome
    }

    /// The failure of a run that has authenticated nobody.
    fn create_failure(&self, error: Error, mut report: Report) -> Failure {
        self.complete_report(&mut report, None);
        Failure::new(error, report)
    }

    fn complete_report(&self, report: &mut Report, peer_identity: Option<PeerIdentity>) {
        report.set_start_time(self.start_time);
        report.peer_identity = peer_identity;
    }

    fn open_group(&self) -> Result<Group> {
        let mut group = self.endpoint.open_group(&self.token, self.start_waiting())?;
        group.set_observer(self.create_progress_observer());
        Ok(group)
    }

    fn open_channel(&self) -> Result<Channel> {
        self.open_observed_channel(self.start_waiting())
    }

    fn reopen_channel(&self, cause: Error) -> Result<Channel> {
        let is_expected = cause == Error::ClosedBetweenShards;
        let notice =
            SessionEvent::Reconnecting { cause, timeout: self.endpoint.reconnect_timeout() };
        if !is_expected {
            (self.observer)(notice);
            return self.open_channel();
        }
        let (notice, observer) = (Mutex::new(Some(notice)), self.observer.clone());
        let on_event = self.start_waiting();
        self.open_observed_channel(move |event| {
            if let ConnectionEvent::Waiting { elapsed, .. } = event
                && elapsed >= NEXT_CONNECTION_DELAY
                && let Some(notice) = notice.lock().ok().and_then(|mut notice| notice.take())
            {
                observer(notice);
            }
            on_event(event);
        })
    }

    fn open_observed_channel(
        &self,
        on_event: impl Fn(ConnectionEvent) + Send + Sync + 'static,
    ) -> Result<Channel> {
        let mut channel = self.endpoint.open_channel(&self.token, on_event)?;
        channel.set_observer(self.create_progress_observer());
        Ok(channel)
    }

    /// Reports the start of a wait, and returns the callback for its events.
    fn start_waiting(&self) -> impl Fn(ConnectionEvent) + Send + Sync + use<> {
        (self.observer)(SessionEvent::Connecting);
        let observer = self.observer.clone();
        move |event| observer(SessionEvent::Waiting(event))
    }

    fn create_progress_observer(&self) -> Box<dyn FnMut(ProgressEvent) + Send> {
        let observer = self.observer.clone();
        Box::new(move |event| observer(SessionEvent::Progress(event)))
    }
}
