//! Opening one holder's copy of each row, without showing who holds it.
//!
//! The members other than the opener run a balanced tree of multiplexers on XOR shares. Where two
//! subtrees A and B meet, the new row is row_A ^ row_B ^ held_A row_B, at one correlated string OT
//! per pair. The opener's OTs decrypt the resulting shares exactly where it does not hold the row.

use super::member::{Direction, Member, OPENER};
use super::rows::{Cell, Layout, RowOts, expand_bit};
use crate::ot::OtRole;
use crate::{Block, Buffer, Result, bits};

impl Member<'_> {
    /// Replaces each row of `values` by that of the member with the lowest index that holds it.
    ///
    /// `values` has one element for each of `cells`. The lowest bit of a row's first value is 1 if
    /// this member holds the row. A row that it does not hold must be zero.
    pub fn open_selection(&mut self, cells: &[Cell], values: &mut [Block]) -> Result<()> {
        assert_eq!(cells.len(), values.len());
        let layout = Layout::new(cells);
        let ots = self.generate_row_ots(Direction::Forward, layout.row_count())?;
        if self.is_opener() {
            self.reconstruct_rows(&layout, &ots, values)?;
        } else {
            self.contribute_rows(&layout, &ots, values)?;
        }
        let mut opened = layout.pack_values(values);
        self.publish_values(opened.as_words_mut())?;
        values.fill(0);
        layout.xor_unpacked(&opened, values, |_| Block::MAX);
        Ok(())
    }

    pub(super) fn generate_row_ots(
        &mut self,
        direction: Direction,
        row_count: usize,
    ) -> Result<Vec<RowOts>> {
        self.generate_ots(direction, row_count, |party, role| RowOts::new(party, role, row_count))
    }

    fn reconstruct_rows(
        &mut self,
        layout: &Layout,
        ots: &[RowOts],
        values: &mut [Block],
    ) -> Result<()> {
        let choices = &*layout.extract_flags(values, true);
        for (peer, ots) in self.peers.iter_mut().zip(ots) {
            ots.send_choices(&mut peer.party, choices)?;
        }
        let mut rows = Buffer::<Block>::zeroed(values.len());
        for (peer, ots) in self.peers.iter_mut().zip(ots) {
            ots.receive_products(&mut peer.party, layout, choices, &mut rows)?;
        }
        for ((value, row), cell) in values.iter_mut().zip(&*rows).zip(layout.cells) {
            *value |= row & expand_bit(choices, cell.row);
        }
        Ok(())
    }

    fn contribute_rows(
        &mut self,
        layout: &Layout,
        ots: &[RowOts],
        shares: &mut [Block],
    ) -> Result<()> {
        for siblings in self.list_siblings(OPENER + 1) {
            let (peers, ots) = (&mut self.peers[siblings.clone()], &ots[siblings]);
            if peers[0].role == OtRole::Receiver {
                let choices = layout.extract_flags(shares, false);
                for (peer, ots) in peers.iter_mut().zip(ots) {
                    ots.send_choices(&mut peer.party, &choices)?;
                }
                for (peer, ots) in peers.iter_mut().zip(ots) {
                    ots.receive_products(&mut peer.party, layout, &choices, shares)?;
                }
            } else {
                let rows = Buffer::from(&*shares);
                for (peer, ots) in peers.iter_mut().zip(ots) {
                    ots.send_products(&mut peer.party, layout, &rows, shares)?;
                }
            }
        }

        let masked =
            &*self.peers[OPENER].party.recv::<u64>(bits::count_words(layout.row_count()))?;
        ots[OPENER].xor_pads(layout, shares, |row| !expand_bit(masked, row));
        let mut message = layout.pack_values(shares);
        self.apply_zero_share(message.as_words_mut());
        self.peers[OPENER].party.send(message.as_words())
    }
}
