//! The messages of a sharded run. Any process with the session's ticket can exchange them.

use bytemuck::{Pod, Zeroable};
use veilset_blocks::coin_toss::CoinToss;
use veilset_blocks::hashing::{compute_digests, select_bucket};
use veilset_blocks::ot::{self, RootOts};
use veilset_blocks::release::ReleaseKey;
use veilset_blocks::{Block, Buffer, FailureEvent, Prg, Security, derive_session_cipher};
use veilset_channel::{Channel, Meter};
use veilset_lists::Items;
use zeroize::Zeroizing;

use super::scheduler::{AttemptId, Request, ShardScheduler};
use crate::checkpoint::Checkpoint;
use crate::conclusion::{Conclusion, RunSummary, ShardItems, StoredShard};
use crate::context::{ExecutionContext, ReleaseOutcome, ReleaseProgress, RunParameters};
use crate::error::{Error, JobError, Mismatch, PeerViolation, Result};
use crate::handshake::parameters::{ParametersMessage, SessionParameters};
use crate::handshake::settings::{self, MAX_HELLO_BYTES, SHARD_REQUEST_MAGIC};
use crate::input::{LocalInput, MemoryList, ShardInput};
use crate::operation::interface::{DynOperation, ShardAccess};
use crate::output::{OperationOutput, ResultSink};
use crate::report::{Failure, Report};
use crate::spec::JobSpec;
use crate::types::{Recipient, Role};
use crate::{disclosure, handshake, operation};

/// Both parties send one before each step, so that each notices a peer that was restarted.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct RequestMessage {
    magic: [u8; 8],
    run_seed: [u8; 32],
    /// From the leader: the task, or `RECONCILE`.
    task: u64,
}

const RECONCILE: u64 = u64::MAX;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Ticket {
    messages: [ParametersMessage; 2],
    seed: [u8; 32],
    key: Block,
}

/// What a party keeps of a finished attempt. It is secret, and for this party's own storage.
pub struct ShardCheckpoint {
    /// The attempt.
    pub attempt: AttemptId,
    state: Checkpoint,
}

impl ShardCheckpoint {
    /// Passes `write` the slices of the stored form.
    pub fn write_slices<R>(&self, write: impl FnOnce(&[&[u8]]) -> R) -> R {
        self.state.write_slices(|slices| write(&[&[&self.attempt[..]], slices].concat()))
    }

    /// Reads the stored form.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let (&attempt, state) = bytes.split_first_chunk().ok_or(Error::InvalidCheckpoint)?;
        Ok(Self { attempt, state: Checkpoint::from_bytes(state).ok_or(Error::InvalidCheckpoint)? })
    }
}

/// A party's storage for the shards of the last stage, each of which is loaded in turn.
pub trait ShardStore {
    /// The checkpoint of the shard's reconciled attempt.
    fn load_checkpoint(&mut self, shard: usize) -> Result<ShardCheckpoint>;

    /// The input of that attempt.
    fn load_input(&mut self, shard: usize) -> Result<ShardInput>;

    /// Stores the peer's copy of the shard's result, in place of any earlier one.
    fn save_reply(&mut self, shard: usize, reply: &[u8]) -> Result<()>;

    /// The stored reply, if there is one.
    fn load_reply(&mut self, shard: usize) -> Result<Option<Vec<u8>>>;
}

struct StoreAccess<'a> {
    store: &'a mut dyn ShardStore,
    shard_count: usize,
}

impl ShardAccess for StoreAccess<'_> {
    fn shard_count(&self) -> usize {
        self.shard_count
    }

    fn load_state(&mut self, shard: usize) -> Result<([u8; 32], Checkpoint)> {
        self.store.load_checkpoint(shard).map(|checkpoint| (checkpoint.attempt, checkpoint.state))
    }

    fn load_input(&mut self, shard: usize) -> Result<LocalInput<'_>> {
        Ok(LocalInput::from(&self.store.load_input(shard)?))
    }

    fn save_reply(&mut self, shard: usize, reply: Buffer<u8>) -> Result<()> {
        self.store.save_reply(shard, &reply)
    }
}

/// A sharded run that both parties have negotiated.
pub struct ShardSession<'a> {
    spec: &'a JobSpec,
    session: SessionParameters,
    key: ReleaseKey,
    /// In a post-quantum run, the OTs from which each attempt derives its base OTs.
    root_ots: Option<RootOts>,
}

impl<'a> ShardSession<'a> {
    /// Runs the handshake for a [`Job::validate_summary`](crate::Job::validate_summary).
    /// `is_dialer` says whether this party opens the connections.
    pub fn negotiate(spec: &'a JobSpec, channel: &mut Channel, is_dialer: bool) -> Result<Self> {
        let mut session = handshake::negotiate_session(channel, spec, is_dialer)?;
        if session.batch_size.is_some() || session.is_leader != is_dialer {
            return Err(Mismatch::SingleConnection.into());
        }
        session.confirm_plan(channel, spec, Ok(()))?;
        Self::new(spec, session, channel)
    }

    pub(crate) fn new(
        spec: &'a JobSpec,
        session: SessionParameters,
        channel: &mut Channel,
    ) -> Result<Self> {
        let mut root_ots = None;
        if session.plan.post_quantum {
            let (run, mut progress) =
                (RunParameters::new(spec, &session, 1), ReleaseProgress::default());
            let party = &mut ExecutionContext::new(channel, run, &mut progress)?.party;
            root_ots = ot::generate_root_ots(party, run.get_ot_role())?;
        }
        Ok(Self { spec, session, key: ReleaseKey::generate()?, root_ots })
    }

    /// The session as bytes, for this party's other processes. It contains the release key
    /// and the secrets of OTs.
    pub fn to_ticket(&self) -> Zeroizing<Vec<u8>> {
        let SessionParameters { messages, seed, .. } = self.session;
        let ticket = Ticket { messages, seed, key: self.key.expose_secret() };
        let root_ots = self.root_ots.as_ref().map_or_default(RootOts::expose_secret);
        [bytemuck::bytes_of(&ticket), &root_ots].concat().into()
    }

    /// The session of a [ticket](Self::to_ticket), given the `spec` that negotiated it.
    pub fn from_ticket(spec: &'a JobSpec, ticket: &[u8]) -> Result<Self> {
        let (ticket, root_bytes) =
            ticket.split_at_checked(size_of::<Ticket>()).ok_or(JobError::InvalidTicket)?;
        let Ticket { messages, seed, key } = bytemuck::pod_read_unaligned(ticket);
        let root_ots = match root_bytes {
            [] => None,
            bytes => Some(RootOts::from_bytes(bytes).ok_or(JobError::InvalidTicket)?),
        };
        Ok(Self {
            spec,
            session: SessionParameters { seed, ..SessionParameters::new(spec, messages)? },
            key: key.into(),
            root_ots,
        })
    }

    /// The number of shards in a stage.
    pub fn shard_count(&self) -> usize {
        self.session.plan.shard_count.unwrap_or(1)
    }

    /// Whether this party sends the requests.
    pub fn is_leader(&self) -> bool {
        self.session.is_leader
    }

    /// A scheduler for this run, with no finished task.
    pub fn create_scheduler(&self) -> ShardScheduler {
        ShardScheduler::new(self.shard_count(), self.spec.operation.stage_count)
            .with_final_settlement(self.is_malicious_secure() && self.session.role == Role::Sender)
    }

    /// The record of the run, with the traffic of one connection.
    pub fn create_report(&self, meter: &Meter, released: bool) -> Report {
        let progress = ReleaseProgress { released, ..ReleaseProgress::default() };
        let mut report = disclosure::create_report(self.spec, &self.session, &progress);
        report.add_meter(meter);
        report
    }

    /// The shard of each item in `stage`.
    pub fn assign_shards(&self, stage: usize, items: &Items) -> Vec<u32> {
        let key = derive_session_cipher(&self.session.seed, &format!("shard in stage {stage}"));
        let digests = compute_digests(&key, items.len(), |index| items.get(index));
        digests.iter().map(|&digest| select_bucket(digest, self.shard_count()) as u32).collect()
    }

    /// At the leader: sends a request.
    pub fn send_request(&self, channel: &mut Channel, request: Request) -> Result<()> {
        let task = if let Request::Attempt(task) = request { task as u64 } else { RECONCILE };
        self.exchange_requests(channel, task).map(drop)
    }

    /// At the follower: waits for a request.
    pub fn receive_request(&self, channel: &mut Channel) -> Result<Request> {
        Ok(match self.exchange_requests(channel, RECONCILE)? {
            RECONCILE => Request::Reconcile,
            task => Request::Attempt(usize::try_from(task).unwrap_or(usize::MAX)),
        })
    }

    fn exchange_requests(&self, channel: &mut Channel, task: u64) -> Result<u64> {
        channel.start_phase("shard");
        let run_seed = self.session.seed;
        channel.send_value(&RequestMessage { magic: SHARD_REQUEST_MAGIC, run_seed, task })?;
        let message = channel.recv_at_most(MAX_HELLO_BYTES)?;
        match bytemuck::try_pod_read_unaligned::<RequestMessage>(&message) {
            Ok(peer) if peer.run_seed == run_seed => Ok(peer.task),
            Err(_) if !settings::is_hello(&message) => Err(PeerViolation::MalformedRequest.into()),
            _ => Err(Error::RunLost),
        }
    }

    /// Sends this party's finished attempts, and returns the peer's for
    /// [`ShardScheduler::reconcile`].
    pub fn exchange_attempts(
        &self,
        channel: &mut Channel,
        attempts: &[AttemptId],
    ) -> Result<Vec<AttemptId>> {
        channel.send(attempts)?;
        Ok(channel.recv_vec(attempts.len())?)
    }

    /// Runs `task` on this party's items in its shard.
    pub fn run_attempt(
        &self,
        channel: &mut Channel,
        task: usize,
        input: &ShardInput,
    ) -> Result<ShardCheckpoint> {
        let attempt = self.agree_on_attempt_seed(channel, task)?;
        // An honest peer has read all earlier messages by now. Any other must not fill the memory.
        channel.wait_for_capacity()?;

        let run = RunParameters {
            seed: attempt,
            shard: task % self.shard_count(),
            ..self.get_run(task / self.shard_count())
        };
        // A padded list is copied even if it has no dummy, since the peer can time the copy.
        let is_padded = self.spec.options.pad_to.is_some() || self.session.batch_size.is_some();
        let input = match input {
            ShardInput { real, .. } if !is_padded => {
                MemoryList { items: &real.items, values: real.values.as_deref() }.into()
            }
            _ => LocalInput::from(input),
        };
        let capacity = run.local().item_count;
        if input.items.len() > capacity {
            return Err(
                veilset_blocks::Error::from(FailureEvent::BucketOverflow { capacity }).into()
            );
        }
        let mut progress = ReleaseProgress::default();
        let context = &mut ExecutionContext::new(channel, run, &mut progress)?;
        context.party.root_ots = self.root_ots.clone();
        let cipher = &mut match self.is_malicious_secure() {
            true => self.key.derive_attempt_key(&attempt).derive_cipher(&attempt),
            false => self.key.derive_cipher(&attempt),
        };
        Ok(ShardCheckpoint {
            attempt,
            state: self.get_operation().run_exchange(context, &input, cipher)?,
        })
    }

    fn agree_on_attempt_seed(&self, channel: &mut Channel, task: usize) -> Result<AttemptId> {
        let derive_seed = |nonces: &[u8]| {
            let material = [&self.session.seed, &(task as u64).to_le_bytes()[..], nonces];
            blake3::derive_key("veilset v1 attempt seed", &material.concat())
        };
        if self.is_malicious_secure() {
            return Ok(CoinToss::commit(channel, derive_seed(&[]))?.reveal_seed(channel)?);
        }
        let nonce: [u8; 32] = Prg::from_os()?.random_value();
        channel.send_value(&nonce)?;
        let mut nonces = [nonce, channel.recv_value()?];
        nonces.sort_unstable();
        Ok(derive_seed(nonces.as_flattened()))
    }

    /// What a finished shard contributes to the next stage, where it must be
    /// [assigned](Self::assign_shards) again. In `id`, that is identifiers of the kind `md5`.
    pub fn derive_next_stage(
        &self,
        input: ShardInput,
        checkpoint: ShardCheckpoint,
    ) -> Result<ShardInput> {
        self.get_operation().derive_next_stage(input, checkpoint.state)
    }

    /// Exchanges the messages that disclose the result. After a lost connection it can be repeated
    /// with the same `progress`, following a new reconciliation.
    pub fn run_release(
        &self,
        channel: &mut Channel,
        store: &mut dyn ShardStore,
        progress: &mut ReleaseProgress,
    ) -> Result<()> {
        channel.start_phase("release");
        let (run, mut shards) =
            (self.get_last_run(), StoreAccess { store, shard_count: self.shard_count() });
        let context = &mut ExecutionContext::new(channel, run, progress)?;
        context.party.root_ots = self.root_ots.clone();
        match self.is_malicious_secure() {
            true => self.release_attempt_keys(context, &mut shards)?,
            false => self.get_operation().run_release(context, &self.key, &mut shards)?,
        }
        // A party with a result acknowledges it, so that its peer knows whether to release again.
        let acknowledgement = match run.recipient() {
            Recipient::Peer => Ok(()),
            _ => context.party.channel.send::<u8>(&[]),
        };
        if run.recipient() != Recipient::Me {
            acknowledgement?;
            context.party.channel.recv_into::<u8>(&mut [])?;
        }
        Ok(())
    }

    /// The job's key would also open the abandoned attempts, in each of which a malicious receiver
    /// may have queried other items.
    fn release_attempt_keys(
        &self,
        context: &mut ExecutionContext,
        shards: &mut dyn ShardAccess,
    ) -> Result<()> {
        if !context.run.is_sender() {
            let keys = context.party.recv(self.shard_count())?;
            context.progress.outcome = Some(ReleaseOutcome::AttemptKeys(keys));
            return Ok(());
        }
        let mut keys = Buffer::zeroed(self.shard_count());
        for (shard, key) in keys.iter_mut().enumerate() {
            *key = self.key.derive_attempt_key(&shards.load_state(shard)?.0).expose_secret();
        }
        context.send_release(&keys)?;
        context.progress.outcome = Some(ReleaseOutcome::Output(OperationOutput::Nothing));
        Ok(())
    }

    /// Closes the channel, and then passes each shard's output to `sink`. `delivery` is what the
    /// last [`run_release`](Self::run_release) returned: this party's result may be complete even
    /// after an error.
    pub fn compute_outputs(
        &self,
        channel: &mut Channel,
        progress: ReleaseProgress,
        delivery: Result<()>,
        store: &mut dyn ShardStore,
        sink: &mut dyn ResultSink,
    ) -> Result<RunSummary, Failure> {
        let conclusion =
            Conclusion { run: self.get_last_run(), progress, delivery, earlier_meters: Vec::new() };
        conclusion.conclude_run(channel, |shard| load_shard(store, shard), sink)
    }

    pub(super) fn get_last_run(&self) -> RunParameters<'_> {
        self.get_run(self.spec.operation.stage_count - 1)
    }

    fn get_run(&self, stage: usize) -> RunParameters<'_> {
        let run_count = self.create_scheduler().max_attempts();
        RunParameters {
            stage: Some(stage),
            ..RunParameters::new(self.spec, &self.session, run_count)
        }
    }

    fn is_malicious_secure(&self) -> bool {
        self.session.plan.security == Security::Malicious
    }

    fn get_operation(&self) -> &'static DynOperation {
        operation::find_implementation(self.spec.operation)
    }
}

pub(super) fn load_shard(store: &mut dyn ShardStore, shard: usize) -> Result<StoredShard<'static>> {
    let ShardCheckpoint { attempt, state } = store.load_checkpoint(shard)?;
    let reply = store.load_reply(shard)?.map(|reply| reply.as_slice().into());
    Ok(StoredShard {
        seed: attempt,
        state,
        reply,
        items: ShardItems::Shard(store.load_input(shard)?.real),
    })
}
