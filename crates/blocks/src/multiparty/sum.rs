//! Masked sums, which need no OT.

use super::member::{Member, OPENER};
use crate::ot::OtRole;
use crate::{Buffer, Result};

/// The most values in one message.
const MAX_BATCH_LEN: usize = 1 << 21;

impl Member<'_> {
    /// Replaces each of `values` by its sum over all members, modulo 256.
    pub fn open_sums(&mut self, values: &mut [u8]) -> Result<()> {
        for batch in values.chunks_mut(MAX_BATCH_LEN) {
            self.check_echoes()?;
            if self.is_opener() {
                for peer in &mut self.peers {
                    combine_bytes(batch, &peer.party.recv(batch.len())?, u8::wrapping_add);
                }
            } else {
                let mut masked = Buffer::from(&*batch);
                for peer in &mut self.peers {
                    let Some(stream) = &mut peer.shared_stream else { continue };
                    let masks = stream.random_values(batch.len());
                    match peer.role {
                        OtRole::Receiver => combine_bytes(&mut masked, &masks, u8::wrapping_add),
                        OtRole::Sender => combine_bytes(&mut masked, &masks, u8::wrapping_sub),
                    }
                }
                self.peers[OPENER].party.send(&masked)?;
            }
            self.publish_values(batch)?;
        }
        Ok(())
    }
}

fn combine_bytes(values: &mut [u8], others: &[u8], combine: impl Fn(u8, u8) -> u8) {
    values.iter_mut().zip(others).for_each(|(value, &other)| *value = combine(*value, other));
}
