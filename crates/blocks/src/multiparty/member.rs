//! One member's state for a run: a two-party state per peer, and the transcript of opened values.

use std::ops::Range;
use std::thread;

use bytemuck::Pod;
use veilset_channel::Channel;
use zeroize::Zeroizing;

use crate::ot::{self, BitOt, OtRole};
use crate::{Block, Cipher, Error, InvalidMessage, OptimizationGoal, Party, Prg, Result};

/// The index of the member that reconstructs each result and sends it to the others.
pub const OPENER: usize = 0;

/// The bytes of the transcript digest that the members compare after each opening.
const ECHO_BYTES: usize = 16;

/// One of the two OT streams of a pair.
#[derive(Clone, Copy)]
pub(super) enum Direction {
    /// The member with the lower index is the receiver. Small runs need only this stream.
    Forward,
    Reverse,
}

impl Direction {
    fn orient_role(self, forward_role: OtRole) -> OtRole {
        match (self, forward_role) {
            (Self::Forward, role) => role,
            (Self::Reverse, OtRole::Sender) => OtRole::Receiver,
            (Self::Reverse, OtRole::Receiver) => OtRole::Sender,
        }
    }
}

/// The state that a member shares with one other member.
pub(super) struct Peer<'a> {
    pub index: usize,
    pub party: Party<'a>,
    /// This member's role in [`Direction::Forward`].
    pub role: OtRole,
    /// The same secret stream at both ends, unless one of them is the opener.
    pub shared_stream: Option<Prg>,
    /// The transcript digest that the peer's next message must repeat.
    expected_echo: Option<[u8; ECHO_BYTES]>,
}

/// One member's channels to all other members, with the OT correlations of a run.
pub struct Member<'a> {
    pub(super) index: usize,
    /// In ascending order of index.
    pub(super) peers: Vec<Peer<'a>>,
    transcript: blake3::Hasher,
    opening_count: usize,
    /// The OTs generated so far with each peer, in each [`Direction`].
    ot_counts: [usize; 2],
    common_keys: blake3::OutputReader,
}

impl<'a> Member<'a> {
    /// Starts a run. `channels` leads to the other members in ascending order of index. `seed` is
    /// known to all members, and was drawn after their inputs were fixed.
    pub fn new(
        index: usize,
        channels: impl Iterator<Item = &'a mut Channel>,
        seed: &[u8; 32],
    ) -> Result<Self> {
        let create_peer = |(peer_index, channel): (usize, _)| {
            let pair = [index.min(peer_index) as u64, index.max(peer_index) as u64];
            let pair_seed = blake3::keyed_hash(seed, bytemuck::bytes_of(&pair)).into();
            Ok(Peer {
                index: peer_index,
                party: Party::new(channel, pair_seed, OptimizationGoal::Time)?,
                role: if index < peer_index { OtRole::Receiver } else { OtRole::Sender },
                shared_stream: None,
                expected_echo: None,
            })
        };
        let peer_indices = (0..).filter(|&peer_index| peer_index != index);
        let peers = peer_indices.zip(channels).map(create_peer).collect::<Result<_>>()?;
        let transcript = blake3::Hasher::new_derive_key("veilset v1 group transcript");
        let common_keys =
            blake3::Hasher::new_derive_key("veilset v1 group keys").update(seed).finalize_xof();
        let mut member =
            Self { index, peers, transcript, opening_count: 0, ot_counts: [0; 2], common_keys };
        if index != OPENER {
            // The peers with higher indices come first: they only receive from this member.
            member.peers[OPENER + 1..].iter_mut().rev().try_for_each(Peer::share_stream)?;
        }
        Ok(member)
    }

    /// Sets [`Party::post_quantum`] for every pair. All members must pass the same value, before
    /// the first OT.
    pub fn set_post_quantum(&mut self, post_quantum: bool) {
        self.peers.iter_mut().for_each(|peer| peer.party.post_quantum = post_quantum);
    }

    /// Runs the base OTs now, and not as a part of the first opening.
    pub fn run_base_ots(&mut self) -> Result<()> {
        self.start_stream(Direction::Forward)
    }

    /// Whether this member is the [`OPENER`].
    pub fn is_opener(&self) -> bool {
        self.index == OPENER
    }

    /// The digest of all values opened so far.
    pub fn get_transcript_digest(&self) -> [u8; 32] {
        self.transcript.finalize().into()
    }

    /// The number of openings so far, including one to which this member has only contributed.
    pub fn get_opening_count(&self) -> usize {
        self.opening_count
    }

    /// Starts a phase on every channel.
    pub fn start_phase(&mut self, name: &'static str) {
        self.peers.iter_mut().for_each(|peer| peer.party.channel.start_phase(name));
    }

    /// Reports progress to the observer of the first channel.
    pub fn report_progress(&mut self, done: u64, total: u64) {
        self.peers[0].party.channel.report_progress(done, total);
    }

    /// Announces that about `ot_count` more ORs follow, so that the OT streams start with the
    /// cheapest method for that many. All members must pass the same value.
    pub fn reserve_ots(&mut self, ot_count: usize) -> Result<()> {
        self.upgrade_streams(Direction::Forward, ot_count)
    }

    /// Checks that every peer has received the same opened values as this member. Every opening
    /// does this for the one before it, so a caller needs it only after the last.
    pub fn check_echoes(&mut self) -> Result<()> {
        self.peers.iter_mut().try_for_each(Peer::check_echo)
    }

    /// Runs `generate`, which must take `ot_count` OTs, with each peer. Returns the results in the
    /// order of the peers.
    pub(super) fn generate_ots<T>(
        &mut self,
        direction: Direction,
        ot_count: usize,
        generate: impl Fn(&mut Party, OtRole) -> Result<T>,
    ) -> Result<Vec<T>> {
        self.start_stream(direction)?;
        self.ot_counts[direction as usize] += ot_count;
        // A silent stream that has served many OTs is likely to serve as many again.
        let total_count = self.ot_counts[direction as usize];
        let expected_count = if self.is_silent(direction) { total_count } else { ot_count };
        self.upgrade_streams(direction, expected_count)?;

        // Only the sender transmits in a silent stream, and only the receiver in an extension.
        // Each member starts with the pairs in which it transmits, so that none waits for long.
        let transmitting_role =
            if self.is_silent(direction) { OtRole::Sender } else { OtRole::Receiver };
        let generate_with_peer = |peer: &mut Peer| {
            let role = direction.orient_role(peer.role);
            if role != transmitting_role {
                peer.check_echo()?;
            }
            generate(&mut peer.party, role)
        };
        let results = if direction.orient_role(OtRole::Sender) == transmitting_role {
            self.peers.iter_mut().map(generate_with_peer).collect::<Result<Vec<T>>>()?
        } else {
            let reversed = self.peers.iter_mut().rev().map(generate_with_peer);
            reversed.collect::<Result<Vec<T>>>()?.into_iter().rev().collect()
        };
        self.check_echoes()?;
        Ok(results)
    }

    /// Runs the base OTs for `direction` with all peers at once, unless that has been done.
    fn start_stream(&mut self, direction: Direction) -> Result<()> {
        if self.ot_counts[direction as usize] > 0 {
            return Ok(());
        }
        self.ot_counts[direction as usize] = 64;
        self.run_concurrently(|peer| {
            BitOt::generate(&mut peer.party, direction.orient_role(peer.role), 1).map(drop)
        })
    }

    /// The streams of all pairs are in the same state, since they serve the same requests.
    fn is_silent(&mut self, direction: Direction) -> bool {
        let Peer { party, role, .. } = &mut self.peers[0];
        ot::is_silent(party, direction.orient_role(*role))
    }

    fn upgrade_streams(&mut self, direction: Direction, ot_count: usize) -> Result<()> {
        let Peer { party, role, .. } = &mut self.peers[0];
        if !ot::needs_upgrade(party, direction.orient_role(*role), ot_count) {
            return Ok(());
        }
        self.run_concurrently(|peer| {
            ot::upgrade_stream(&mut peer.party, direction.orient_role(peer.role), ot_count)
        })
    }

    /// The balanced tree over the members from `first_index` on, from its leaves to its root: for
    /// each level, the positions in `peers` of the subtree that meets this member's, if one does.
    pub(super) fn list_siblings(&self, first_index: usize) -> Vec<Range<usize>> {
        let (leaf, peer_count) = (self.index - first_index, self.peers.len());
        let levels = 0..(peer_count + 1 - first_index).next_power_of_two().ilog2();
        let find_positions = |level: u32| -> Range<usize> {
            let sibling_index = (((leaf >> level) ^ 1) << level) + first_index;
            let first = sibling_index - usize::from(sibling_index > self.index);
            first..(first + (1 << level)).min(peer_count)
        };
        levels.map(find_positions).filter(|positions| !positions.is_empty()).collect()
    }

    /// AES under a public key that all members derive alike and that no other call returns.
    pub fn derive_common_cipher(&mut self) -> Cipher {
        let mut key = [0; size_of::<Block>()];
        self.common_keys.fill(&mut key);
        Cipher::new(Block::from_le_bytes(key))
    }

    /// XORs this member's share of zero into `values`. The shares of all members but the opener
    /// cancel, and any two honest members hide each other's.
    pub(super) fn apply_zero_share<T: Pod>(&mut self, values: &mut [T]) {
        let streams = self.peers.iter_mut().filter_map(|peer| peer.shared_stream.as_mut());
        streams.for_each(|stream| stream.apply_keystream(values));
    }

    /// Sends the opener's `values` to all other members, which overwrite theirs.
    pub fn publish_values<T: Pod>(&mut self, values: &mut [T]) -> Result<()> {
        self.check_echoes()?;
        self.opening_count += 1;
        if self.is_opener() {
            self.peers.iter_mut().try_for_each(|peer| peer.party.send(values))?;
        } else {
            self.peers[OPENER].party.channel.recv_into(values)?;
        }
        let bytes: &[u8] = bytemuck::cast_slice(values);
        self.transcript.update(&(bytes.len() as u64).to_le_bytes()).update(bytes);
        let echo = bytemuck::pod_read_unaligned(&self.get_transcript_digest()[..ECHO_BYTES]);
        self.peers.iter_mut().try_for_each(|peer| {
            peer.expected_echo = Some(echo);
            peer.party.send(&echo)
        })
    }

    /// Runs an interactive set-up with all peers at once, so that its round trips overlap.
    fn run_concurrently(&mut self, run: impl Fn(&mut Peer) -> Result<()> + Sync) -> Result<()> {
        self.check_echoes()?;
        let run = |peer: &mut Peer| run(peer).map_err(|error| attribute_error(peer.index, error));
        let (first, others) = self.peers.split_first_mut().expect("a group has two members");
        thread::scope(|scope| {
            let threads = Vec::from_iter(others.iter_mut().map(|peer| scope.spawn(|| run(peer))));
            threads.into_iter().fold(run(first), |result, thread| {
                result.and(thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            })
        })
    }
}

impl Peer<'_> {
    fn share_stream(&mut self) -> Result<()> {
        let mut seed = Zeroizing::new(self.party.rng.random_value::<[Block; 2]>());
        match self.role {
            OtRole::Receiver => self.party.send(&*seed)?,
            OtRole::Sender => self.party.channel.recv_into(&mut *seed)?,
        }
        self.shared_stream = Some(Prg::from_seed(*seed));
        Ok(())
    }

    fn check_echo(&mut self) -> Result<()> {
        match self.expected_echo.take() {
            Some(echo) if self.party.channel.recv_value::<[u8; ECHO_BYTES]>()? != echo => {
                Err(attribute_error(self.index, InvalidMessage::TranscriptMismatch.into()))
            }
            _ => Ok(()),
        }
    }
}

/// Adds `member_index` to an invalid message. The errors of a group's channels name their member.
pub(super) fn attribute_error(member_index: usize, error: Error) -> Error {
    match error {
        Error::InvalidMessage(defect) => Error::InvalidMemberMessage { member_index, defect },
        error => error,
    }
}
