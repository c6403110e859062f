//! One party's state while an operation runs on a whole list or on a shard.

use veilset_blocks::hashing::{compute_blake3_digests, compute_digests};
use veilset_blocks::ot::OtRole;
use veilset_blocks::release::ReleaseKey;
use veilset_blocks::{Block, Buffer, Cipher, Party, Security, bounds, derive_session_cipher};
use veilset_channel::Channel;
use veilset_lists::Items;

use crate::error::Result;
use crate::handshake::parameters::SessionParameters;
use crate::output::OperationOutput;
use crate::protocol::descriptor::{MembershipBits, MembershipInput, OutputKind, SlotOrder};
use crate::protocol::pir_elgamal;
use crate::records::PreparedRecords;
use crate::spec::{JobSpec, Parties, PartyParameters};
use crate::table::{self, ServerTable};
use crate::types::{Recipient, Role};

/// The public parameters of one exchange: a whole run, or one attempt at a shard.
#[derive(Clone, Copy)]
pub struct RunParameters<'a> {
    pub spec: &'a JobSpec,
    pub session: &'a SessionParameters,
    pub role: Role,
    /// In a shard, the shard's bounds. `session.parties` has the whole lists'.
    pub parties: Parties,
    /// In a shard, the attempt's seed.
    pub seed: [u8; 32],
    /// The stage of a shard, or `None` if the run is not sharded.
    pub stage: Option<usize>,
    /// The index of the shard, or 0.
    pub shard: usize,
    /// How many exchanges share the failure probability of 2^-40.
    pub run_count: usize,
}

/// How far the release has come.
#[derive(Default)]
pub struct ReleaseProgress {
    pub(crate) released: bool,
    /// Whether this party has sent its share of the bit that says if the policies hold.
    pub(crate) is_verdict_opened: bool,
    pub(crate) outcome: Option<ReleaseOutcome>,
}

/// What a party has once it needs no more messages.
#[expect(clippy::large_enum_variant, reason = "a run has one")]
pub enum ReleaseOutcome {
    /// Each shard's output can be computed under this key.
    Key(ReleaseKey),
    /// Each shard has its own key, which opens only its settled attempt.
    AttemptKeys(Buffer<Block>),
    /// The whole result.
    Output(OperationOutput),
}

pub struct ExecutionContext<'a> {
    pub party: Party<'a>,
    pub run: RunParameters<'a>,
    pub table: Option<&'a ServerTable>,
    pub records: Option<&'a PreparedRecords<'a>>,
    pub progress: &'a mut ReleaseProgress,
    /// In an exchange: shares of the counts that the release policies check.
    pub overlap_shares: Vec<Block>,
    /// In a release: shares of whether the policies hold for each group.
    pub pass_shares: Buffer<u64>,
}

impl ReleaseProgress {
    /// Whether a message that gives the peer its result may have left.
    pub fn is_released(&self) -> bool {
        self.released
    }
}

impl<'a> RunParameters<'a> {
    pub fn new(spec: &'a JobSpec, session: &'a SessionParameters, run_count: usize) -> Self {
        let parties = session.get_shard_parties(spec);
        Self {
            spec,
            session,
            role: session.role,
            parties,
            seed: session.seed,
            stage: None,
            shard: 0,
            run_count,
        }
    }

    pub fn is_sender(&self) -> bool {
        self.role == Role::Sender
    }

    /// The parameters of a test in the other direction.
    pub fn swap_roles(self) -> Self {
        let parties = Parties { sender: self.parties.receiver, receiver: self.parties.sender };
        Self { role: !self.role, parties, ..self }
    }

    pub fn get_ot_role(&self) -> OtRole {
        if self.is_sender() { OtRole::Sender } else { OtRole::Receiver }
    }

    /// Whether this party releases a result before it gets one, if it gets one at all.
    pub fn releases_first(&self) -> bool {
        match self.recipient() {
            Recipient::Both => self.is_sender(),
            recipient => recipient == Recipient::Peer,
        }
    }

    /// The most items, records or keys that can match.
    pub fn get_max_count(&self) -> usize {
        let Parties { sender, receiver } = self.session.parties;
        sender.get_key_count().max(if self.spec.operation.tests_recipient {
            receiver.get_key_count()
        } else {
            0
        })
    }

    /// The bits of a count, with room for a sign after any threshold is subtracted.
    pub fn get_count_bits(&self) -> usize {
        bounds::log2_ceil(self.get_max_count() + 2) + 1
    }

    pub fn recipient(&self) -> Recipient {
        self.spec.options.result
    }

    pub fn output_kind(&self) -> &'static OutputKind {
        self.session.plan.protocol.output_kind()
    }

    pub fn local(&self) -> PartyParameters {
        self.parties[self.role]
    }

    pub fn peer(&self) -> PartyParameters {
        self.parties[!self.role]
    }

    pub fn compute_item_digests(&self, items: &Items) -> Buffer<Block> {
        if self.session.plan.security == Security::Malicious {
            let key = blake3::derive_key("veilset v2 item digest", &self.seed);
            return compute_blake3_digests(&key, items.len(), |index| items.get(index));
        }
        self.compute_keyed_digests(&derive_session_cipher(&self.seed, "item digest"), items)
    }

    /// The digests under `key`, or those of a server's table if the run reads one.
    pub fn compute_keyed_digests(&self, key: &Cipher, items: &Items) -> Buffer<Block> {
        match &self.session.table_seed {
            Some(seed) => table::compute_table_digests(seed, items),
            None => compute_digests(key, items.len(), |index| items.get(index)),
        }
    }

    pub fn create_test_input<'d>(
        &self,
        digests: &'d [Block],
        order: SlotOrder,
    ) -> MembershipInput<'d> {
        MembershipInput { digests, points: None, sizes: self.parties.get_sizes(), order }
    }
}

impl<'a> ExecutionContext<'a> {
    pub fn new(
        channel: &'a mut Channel,
        run: RunParameters<'a>,
        progress: &'a mut ReleaseProgress,
    ) -> Result<Self> {
        let mut party = Party::new(channel, run.seed, run.session.plan.goal)?;
        party.run_count = run.run_count;
        party.security = run.session.plan.security;
        party.post_quantum = run.session.plan.post_quantum;
        Ok(Self {
            party,
            run,
            table: None,
            records: None,
            progress,
            overlap_shares: Vec::new(),
            pass_shares: Buffer::default(),
        })
    }

    pub fn start_phase(&mut self, name: &'static str) {
        self.party.channel.start_phase(name);
    }

    /// The digests of `items`, followed in a shard by random ones up to the shard's bound.
    pub fn compute_padded_digests(&mut self, items: &Items) -> Buffer<Block> {
        self.start_phase("hash");
        let digests = self.run.compute_item_digests(items);
        if self.run.stage.is_none() {
            return digests;
        }
        let mut padded = self.party.rng.random_values(self.run.local().item_count);
        padded[..digests.len()].copy_from_slice(&digests);
        padded
    }

    /// At a server whose table the run reads: runs the test, for which it needs no digests.
    pub fn serve_table(&mut self) -> Result<Option<MembershipBits>> {
        let table = self.table.filter(|_| self.run.session.uses_table());
        Ok(table.map(|table| table.store.serve_sender(&mut self.party)).transpose()?)
    }

    pub fn test_digests(&mut self, input: &MembershipInput) -> Result<MembershipBits> {
        let session = self.run.session;
        Ok(match session.table_seed {
            Some(seed) => pir_elgamal::read_table(&mut self.party, seed, input),
            None => session.plan.protocol.test_membership(&mut self.party, self.run.role, input),
        }?)
    }

    /// Sends a message that gives the peer its result.
    pub fn send_release<T: bytemuck::Pod>(&mut self, message: &[T]) -> Result<()> {
        self.progress.released = true;
        Ok(self.party.send(message)?)
    }
}
