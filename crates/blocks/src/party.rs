//! One party's state for one run.

use veilset_channel::Channel;
use zeroize::Zeroizing;

use crate::correlation::root::RootOts;
use crate::correlation::sink::OtRole;
use crate::correlation::state::OtState;
use crate::{Block, Buffer, Cipher, Prg, Result, Security, TweakableHash};

/// The `tracing` target of the trace event that reports each public derivation on the calling
/// thread. Its fields, `label` and `call_index`, are public values.
pub const DERIVATION_TARGET: &str = "veilset::derivation";

/// The resource that the building blocks minimize. Both parties must choose the same goal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OptimizationGoal {
    /// Minimize computation, for a fast link.
    Time,
    /// Minimize traffic, for a slow link.
    Bytes,
    /// Minimize traffic in two thirds of a pipeline's batches, so that the processors and the link
    /// are both busy. Outside a pipeline, it is the same as [`Self::Bytes`].
    Balanced,
}

/// One party's channel, randomness and OT generators for one run.
pub struct Party<'a> {
    /// The channel to the peer.
    pub channel: &'a mut Channel,
    /// This party's secret randomness.
    pub rng: Prg,
    /// The resource to minimize.
    pub goal: OptimizationGoal,
    /// The number of runs that share the failure probability of 2^-40. It exceeds 1 in a sharded
    /// job.
    pub run_count: usize,
    /// The model against which the run is secure. Both parties must set the same.
    pub security: Security,
    /// Whether the public-key OTs are a hybrid of ristretto255 and ML-KEM. Both parties must set
    /// the same, before the first OT.
    pub post_quantum: bool,
    /// The OTs from which later base OTs derive. The first base OTs set it, unless both parties
    /// have set it from [`generate_root_ots`](crate::ot::generate_root_ots).
    pub root_ots: Option<RootOts>,
    session_seed: [u8; 32],
    derivation_count: u64,
    delta: Zeroizing<Block>,
    ot_states: [OtState; 2],
}

impl<'a> Party<'a> {
    /// Starts a run. Both parties know `session_seed`, which they drew after their inputs were
    /// fixed.
    pub fn new(
        channel: &'a mut Channel,
        session_seed: [u8; 32],
        goal: OptimizationGoal,
    ) -> Result<Self> {
        let mut rng = Prg::from_os()?;
        let delta = Zeroizing::new(rng.random_value());
        Ok(Self {
            channel,
            rng,
            goal,
            run_count: 1,
            security: Security::SemiHonest,
            post_quantum: false,
            root_ots: None,
            session_seed,
            derivation_count: 0,
            delta,
            ot_states: Default::default(),
        })
    }

    /// Derives a non-secret seed from the session seed, `label` and a call counter. Both parties
    /// must pass the same labels in the same order.
    pub fn derive_public_seed(&mut self, label: &str) -> [u8; 32] {
        self.derivation_count += 1;
        derive_seed(&self.session_seed, self.derivation_count, label)
    }

    /// Derives AES under a non-secret key that no other use shares.
    pub fn derive_public_cipher(&mut self, label: &str) -> Cipher {
        Cipher::new(truncate_seed(self.derive_public_seed(label)))
    }

    /// Derives a hash function whose key no other use shares.
    pub fn derive_hash(&mut self, label: &str) -> TweakableHash {
        TweakableHash::new(truncate_seed(self.derive_public_seed(label)))
    }

    /// Receives a message of exactly `len` values.
    pub fn recv<T: bytemuck::Pod>(&mut self, len: usize) -> Result<Buffer<T>> {
        let mut values = Buffer::zeroed(len);
        self.channel.recv_into(&mut values)?;
        Ok(values)
    }

    /// Sends one message.
    pub fn send<T: bytemuck::Pod>(&mut self, values: &[T]) -> Result<()> {
        Ok(self.channel.send(values)?)
    }

    /// Returns the secret offset of every correlation in which this party is the sender.
    pub fn delta(&self) -> Block {
        *self.delta
    }

    pub(crate) fn ot_state_mut(&mut self, role: OtRole) -> &mut OtState {
        &mut self.ot_states[role as usize]
    }
}

/// Derives AES under the one non-secret key that belongs to `session_seed` and `label`, for a use
/// that outlasts the [`Party`].
pub fn derive_session_cipher(session_seed: &[u8; 32], label: &str) -> Cipher {
    Cipher::new(derive_session_key(session_seed, label))
}

pub(crate) fn derive_session_key(session_seed: &[u8; 32], label: &str) -> Block {
    truncate_seed(derive_seed(session_seed, 0, label))
}

fn derive_seed(session_seed: &[u8; 32], call_index: u64, label: &str) -> [u8; 32] {
    tracing::trace!(target: DERIVATION_TARGET, label, call_index = call_index);
    let mut hasher = blake3::Hasher::new_derive_key("veilset v1 public key");
    hasher
        .update(session_seed)
        .update(&call_index.to_le_bytes())
        .update(label.as_bytes())
        .finalize()
        .into()
}

fn truncate_seed(session_seed: [u8; 32]) -> Block {
    bytemuck::pod_read_unaligned(&session_seed[..16])
}

/// Runs two parties against each other in memory, for tests, benchmarks and experiments.
pub fn run_pair<A: Send, B: Send>(
    goal: OptimizationGoal,
    first: impl FnOnce(&mut Party) -> Result<A> + Send,
    second: impl FnOnce(&mut Party) -> Result<B> + Send,
) -> Result<(A, B)> {
    let session_seed = Prg::from_os()?.random_value();
    let (mut left, mut right) = Channel::pair();
    std::thread::scope(|scope| {
        let second_result =
            scope.spawn(move || second(&mut Party::new(&mut right, session_seed, goal)?));
        let first_result =
            Party::new(&mut left, session_seed, goal).and_then(|mut party| first(&mut party));
        drop(left);
        let second_result =
            second_result.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        Ok((first_result?, second_result?))
    })
}
