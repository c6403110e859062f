//! SoftSpokenOT's consistency check (Roy, Crypto 2022), with a random binary matrix as the hash.
//!
//! The sender's challenge selects 64 random subsets of the OTs, and one extra OT masks each. The
//! receiver proves that it knows the MAC of each subset's XOR. The MACs are compared in full, and
//! not folded into a field element as in KOS, whose proof Roy showed to be flawed.

use veilset_channel::Channel;
use veilset_kernels::field::{Field, Gf2};

use crate::correlation::sink::{Correlations, OtRole};
use crate::{Block, Buffer, InvalidMessage, Prg, Result};

/// One party's state for one check.
pub struct ExtensionCheck {
    /// Public, and used by no other check.
    pub key: [u8; 32],
    /// Secret and uniformly random. Only the sender's is used.
    pub challenge: Block,
}

impl ExtensionCheck {
    /// The number of OTs that the check consumes.
    pub const MASK_COUNT: usize = 64;

    /// Checks `ots`, of which the last [`Self::MASK_COUNT`] must then be discarded.
    pub fn verify_ots(
        self,
        delta: Block,
        channel: &mut Channel,
        role: OtRole,
        ots: &Correlations<Gf2>,
    ) -> Result<()> {
        if role == OtRole::Receiver {
            let (macs, choices) = sum_subsets(channel.recv_value()?, ots);
            channel.send_value(&choices)?;
            channel.send_value(blake3::keyed_hash(&self.key, macs.as_bytes()).as_bytes())?;
            return Ok(());
        }
        channel.send_value(&self.challenge)?;
        let (mut expected_macs, _) = sum_subsets(self.challenge, ots);
        let choices: u64 = channel.recv_value()?;
        for (subset, mac) in expected_macs.iter_mut().enumerate() {
            *mac ^= Gf2::scale_block(delta, (choices >> subset & 1) as u8);
        }
        let digest = blake3::keyed_hash(&self.key, expected_macs.as_bytes());
        if digest != channel.recv_value::<[u8; 32]>()? {
            return Err(InvalidMessage::ExtensionCheckFailed.into());
        }
        Ok(())
    }
}

/// Returns the XOR of each subset's blocks and, at the receiver, a bit for the XOR of its choices.
fn sum_subsets(challenge: Block, ots: &Correlations<Gf2>) -> (Buffer<Block>, u64) {
    // Bit j of an OT's column says whether the OT is in subset j.
    let mut columns = Prg::from_key(challenge).random_values::<u64>(ots.blocks.len());
    let mask_columns = &mut columns[ots.blocks.len() - ExtensionCheck::MASK_COUNT..];
    mask_columns.iter_mut().enumerate().for_each(|(subset, column)| *column = 1 << subset);

    // The method of four Russians: blocks are first summed by each byte of their columns.
    let mut tables = Buffer::<[Block; 256]>::zeroed(size_of::<u64>());
    let tables = &mut *tables;
    for (block, column) in ots.blocks.iter().zip(&*columns) {
        for (table, byte) in tables.iter_mut().zip(column.to_le_bytes()) {
            table[usize::from(byte)] ^= block;
        }
    }
    let sums = Buffer::collect((0..ExtensionCheck::MASK_COUNT).map(|subset| {
        let bytes = (0..256).filter(|byte| byte >> (subset % 8) & 1 == 1);
        bytes.fold(0, |sum, byte| sum ^ tables[subset / 8][byte])
    }));
    let chosen_columns = ots.values.iter().zip(&*columns);
    let choices = chosen_columns
        .fold(0, |sum, (&choice, column)| sum ^ column & u64::from(choice).wrapping_neg());
    (sums, choices)
}
