//! Multi-party intersection from zero sharing and an OPPRF (Kolesnikov, Matania, Pinkas, Rosulek
//! and Trieu, CCS 2017), in its augmented semi-honest form.
//!
//! Pairwise keys give each member other than the opener a share of zero for any digest. Each such
//! member programs its shares into an OPPRF, which the opener queries at its own digests.

use zeroize::Zeroizing;

use super::member::{Member, OPENER, attribute_error};
use crate::okvs::Okvs;
use crate::oprf::multipoint;
use crate::{Block, Buffer, Cipher, Result, Word, bits, bounds};

impl Member<'_> {
    /// Returns to the opener one bit for each of its distinct `digests`, which is set if every
    /// member holds that digest. Other members get `None`. `digest_counts` has each member's public
    /// number of digests.
    pub fn find_common_digests(
        &mut self,
        digests: &[Block],
        digest_counts: &[usize],
    ) -> Result<Option<Buffer<u64>>> {
        assert_eq!(digests.len(), digest_counts[self.index]);
        self.check_echoes()?;
        // The OPPRFs share one failure budget.
        let run_count = self.peers.len();
        self.peers.iter_mut().for_each(|peer| peer.party.run_count = run_count);
        match bounds::compute_union_bound_bits(digest_counts[OPENER]) {
            bit_count @ ..=64 => self.run_opprfs::<u64>(digests, digest_counts, bit_count),
            bit_count => self.run_opprfs::<u128>(digests, digest_counts, bit_count),
        }
    }

    fn run_opprfs<W: Word>(
        &mut self,
        digests: &[Block],
        digest_counts: &[usize],
        bit_count: usize,
    ) -> Result<Option<Buffer<u64>>> {
        if !self.is_opener() {
            let programmed = self.program_shares::<W>(digests, digest_counts[OPENER], bit_count);
            return programmed.map(|()| None).map_err(|error| attribute_error(OPENER, error));
        }
        let mut sums = Buffer::<W>::zeroed(digests.len());
        let peer_count = self.peers.len();
        for position in 0..peer_count {
            let peer = &mut self.peers[position];
            let (party, key_count) = (&mut peer.party, digest_counts[peer.index]);
            let outputs = multipoint::query(party, digests, digests.len(), key_count)
                .map_err(|error| attribute_error(peer.index, error))?;
            xor_truncated(&mut sums, &outputs);
            let okvs = Okvs::new(party, key_count, 1);
            okvs.decode(&party.recv_words(okvs.cell_count(), bit_count)?, digests, &mut sums);
            self.report_progress(position as u64 + 1, peer_count as u64);
        }
        let is_zero = |index: usize| sums[index].low_bits(bit_count) == W::zeroed();
        Ok(Some(bits::from_fn(digests.len(), is_zero)))
    }

    fn program_shares<W: Word>(
        &mut self,
        digests: &[Block],
        query_count: usize,
        bit_count: usize,
    ) -> Result<()> {
        let mut values = Buffer::<W>::zeroed(digests.len());
        for stream in self.peers.iter_mut().filter_map(|peer| peer.shared_stream.as_mut()) {
            let mut outputs = Buffer::from(digests);
            Cipher::new(*Zeroizing::new(stream.random_value())).encrypt_blocks(&mut outputs);
            xor_truncated(&mut values, &outputs);
        }
        let party = &mut self.peers[OPENER].party;
        let outputs = multipoint::evaluate(party, digests, query_count, digests.len())?;
        xor_truncated(&mut values, &outputs);
        let okvs = Okvs::new(party, digests.len(), 1);
        let mut table = Buffer::zeroed(okvs.cell_count());
        okvs.encode(digests.into(), &values, &mut party.rng, &mut table)?;
        party.send_words(&table, bit_count)
    }
}

fn xor_truncated<W: Word>(values: &mut [W], blocks: &[Block]) {
    values.iter_mut().zip(blocks).for_each(|(value, &block)| *value = *value ^ W::truncate(block));
}
