//! Opening rows on which all holders agree, with two OTs per row and pair in place of one per bit.
//!
//! All members run the tree of multiplexers, with a string OT in each direction. Where two subtrees
//! A and B meet, they thus share held_A row_B ^ held_B row_A, which is zero unless both hold the
//! row and differ. A random linear combination of those terms gives one block for each *group* of
//! rows, and only the test of that block for zero takes OTs for each bit.

use super::member::{Direction, Member, OPENER};
use super::or::share_bit_products;
use super::packing::PackedBits;
use super::rows::{Cell, Layout, xor_slices};
use crate::ot::{BitOt, Gf2x64, OtRole};
use crate::{Block, Buffer, Party, Result, bits};

/// The most rows in a group. The zero test then adds two OTs for each row.
const GROUP_LEN: usize = 128;

impl Member<'_> {
    /// Opens for each group of `rows` whether the holders of each of its rows agree, and if so
    /// replaces those rows by the holders' values. The other rows become zero. Row i is in group
    /// i modulo the length of the result.
    ///
    /// A row has `bit_count` bits, of which the lowest is 1 if this member holds it. A row that it
    /// does not hold must be zero. `has_conflict` makes a row count as one without agreement.
    pub fn open_unanimous_rows(
        &mut self,
        rows: &mut [Block],
        bit_count: u32,
        has_conflict: impl Fn(usize) -> bool,
    ) -> Result<Vec<bool>> {
        if rows.is_empty() {
            return Ok(Vec::new());
        }
        let group_count = rows.len().div_ceil(GROUP_LEN);
        let mut is_conflicting = Buffer::<u8>::zeroed(group_count);
        for (row, group) in (0..rows.len()).zip((0..group_count).cycle()) {
            is_conflicting[group] |= u8::from(has_conflict(row));
        }
        let mut checks = self.peers[0].party.rng.random_values::<Block>(group_count);
        for (check, &bit) in checks.iter_mut().zip(&*is_conflicting) {
            *check &= Block::from(bit).wrapping_neg();
        }

        let cells = Vec::from_iter((0..rows.len() as u32).map(|row| Cell { row, bit_count }));
        self.share_rows(&Layout::new(&cells), rows, bit_count, &mut checks)?;
        let is_unanimous = self.open_zero_tests(&checks)?;

        let (width, is_opened) = (bit_count as usize, is_unanimous.iter().cycle());
        let opened_count =
            is_opened.clone().take(rows.len()).filter(|&&is_opened| is_opened).count();
        let mut packed = PackedBits::zeroed(opened_count * width);
        let opened_rows = rows.iter().zip(is_opened.clone()).filter(|(_, is_opened)| **is_opened);
        for (position, (&row, _)) in opened_rows.enumerate() {
            packed.or_field(position * width, PackedBits::truncate_field(row, bit_count));
        }
        self.open_shares(packed.as_words_mut())?;
        rows.fill(0);
        let opened_rows = rows.iter_mut().zip(is_opened).filter(|(_, is_opened)| **is_opened);
        for (position, (row, _)) in opened_rows.enumerate() {
            *row = packed.get_field(position * width, bit_count);
        }
        Ok(is_unanimous)
    }

    /// Replaces `rows` by shares of the first holder's rows, and adds to each group's element of
    /// `checks` a share of the combination of its differences.
    fn share_rows(
        &mut self,
        layout: &Layout,
        rows: &mut [Block],
        bit_count: u32,
        checks: &mut [Block],
    ) -> Result<()> {
        let forward = self.generate_row_ots(Direction::Forward, rows.len())?;
        let reverse = self.generate_row_ots(Direction::Reverse, rows.len())?;
        let coefficient_stream = self.derive_common_cipher();
        for siblings in self.list_siblings(OPENER) {
            let peers = &mut self.peers[siblings.clone()];
            let is_lower = peers[0].role == OtRole::Receiver;
            let (receiving, sending) =
                if is_lower { (&forward, &reverse) } else { (&reverse, &forward) };
            let (receiving, sending) = (&receiving[siblings.clone()], &sending[siblings]);

            let choices = layout.extract_flags(rows, false);
            let [mut sent, mut received] = [(); 2].map(|()| Buffer::<Block>::zeroed(rows.len()));
            for (peer, ots) in peers.iter_mut().zip(receiving) {
                ots.send_choices(&mut peer.party, &choices)?;
            }
            for (peer, ots) in peers.iter_mut().zip(sending) {
                ots.send_products(&mut peer.party, layout, rows, &mut sent)?;
            }
            for (peer, ots) in peers.iter_mut().zip(receiving) {
                ots.receive_products(&mut peer.party, layout, &choices, &mut received)?;
            }
            xor_slices(rows, if is_lower { &received } else { &sent });
            xor_slices(&mut sent, &received);

            // Each meeting has its own coefficients, or equal differences could cancel. The first
            // index of the upper subtree identifies it.
            let level = (self.index ^ peers[0].index).ilog2();
            let meeting = self.index.max(peers[0].index) >> level << level;
            let mut coefficients = [0; 2 * GROUP_LEN];
            coefficient_stream
                .fill_keystream((meeting * coefficients.len()) as Block, &mut coefficients);
            add_combination(&sent, bit_count, &coefficients, checks);
        }
        Ok(())
    }

    /// Opens whether each of the XOR-shared `blocks` is zero, by a GMW tree of ANDs over its bits.
    fn open_zero_tests(&mut self, blocks: &[Block]) -> Result<Vec<bool>> {
        let word_count = bits::count_words(blocks.len());
        let negation = if self.is_opener() { u64::MAX } else { 0 };
        let mut planes = Buffer::<u64>::zeroed(Block::BITS as usize * word_count);
        for (bit, plane) in planes.chunks_mut(word_count).enumerate() {
            plane.fill(negation);
            xor_slices(plane, &bits::from_fn(blocks.len(), |index| blocks[index] >> bit & 1 == 1));
        }

        let ot_word_count = 2 * (planes.len() - word_count);
        let generate = |party: &mut Party, role| BitOt::generate(party, role, ot_word_count);
        let ots = self.generate_ots(Direction::Forward, 64 * ot_word_count, generate)?;
        let mut first_ot = 0;
        while planes.len() > word_count {
            // The receiver's two halves meet the sender's in the opposite order.
            let half_len = planes.len() / 2;
            let mut swapped = Buffer::from(&*planes);
            swapped.rotate_left(half_len);
            let ots = ots.iter().map(|ots| &ots[first_ot..][..planes.len()]);
            let cross_terms = share_bit_products(&mut self.peers, ots, &planes, &swapped)?;
            first_ot += planes.len();
            planes = Buffer::collect((0..half_len).map(|index| {
                planes[index] & swapped[index] ^ cross_terms[index] ^ cross_terms[half_len + index]
            }));
        }
        self.open_shares(&mut planes)?;
        Ok((0..blocks.len()).map(|index| bits::get_bit(&planes, index)).collect())
    }

    /// Replaces this member's XOR shares by the values that they share.
    fn open_shares(&mut self, words: &mut [u64]) -> Result<()> {
        self.check_echoes()?;
        if self.is_opener() {
            for peer in &mut self.peers {
                xor_slices(words, &peer.party.recv(words.len())?);
            }
        } else {
            self.apply_zero_share(words);
            self.peers[OPENER].party.send(words)?;
        }
        self.publish_values(words)
    }
}

/// Adds to each of `checks` its group's `rows`, as one or two elements of GF(2^64), times their
/// `coefficients`. A sum with any non-zero term is a uniformly random block.
fn add_combination(rows: &[Block], bit_count: u32, coefficients: &[Block], checks: &mut [Block]) {
    let mut buffer = Buffer::<u64>::zeroed(checks.len());
    for (rows, coefficients) in rows.chunks(checks.len()).zip(coefficients.chunks(2)) {
        for (shift, &coefficient) in (0..bit_count).step_by(64).zip(coefficients) {
            let words = &mut buffer[..rows.len()];
            for (word, &row) in words.iter_mut().zip(rows) {
                *word = (PackedBits::truncate_field(row, bit_count) >> shift) as u64;
            }
            Gf2x64::add_scaled(coefficient, words, &mut checks[..rows.len()]);
        }
    }
}
