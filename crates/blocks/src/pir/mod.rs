//! Single-server batch private information retrieval (PIR). A client reads some cells of a server's
//! table, and the server learns only the maximum batch size.
//!
//! The table is not private: the client may learn any of its other cells. If the whole table is
//! shorter than a query and its reply, the server sends the table. `docs/lattices.md` describes the
//! scheme.

mod code;
mod grid;
mod lattice;
pub mod store;
#[cfg(test)]
mod tests;

use bytemuck::Pod;
pub use grid::PirSizes;
use lattice::Lattice;
use rayon::prelude::*;

use crate::bfv::{RotationKey, SecretKey};
use crate::bits::{truncate_cells, zero_extend_cells};
use crate::{Buffer, Party, Result};

/// The parameters and the hash function, which the server and all its clients share.
pub struct Pir {
    sizes: PirSizes,
    lattice: Option<Lattice>,
}

/// A table in the form in which it is served, to any number of clients.
pub struct PreparedTable(Buffer<u8>);

/// A client's key.
pub struct ClientKey(Option<SecretKey>);

/// The public part of one client's key.
pub struct ServerKey(Option<RotationKey>);

impl Pir {
    /// Creates the scheme for these sizes, with a fresh hash function.
    pub fn new(party: &mut Party, sizes: PirSizes) -> Self {
        let hash = party.derive_public_cipher("PIR buckets");
        Self {
            sizes,
            lattice: sizes.select_grid(party.run_count).map(|grid| Lattice::new(grid, hash)),
        }
    }

    /// Performs the server's preprocessing, which is independent of the clients. A cell has at
    /// least four bytes.
    pub fn prepare_table<T: Pod + Sync>(&self, cells: &[T]) -> PreparedTable {
        let width = self.sizes.cell_bytes;
        assert!(cells.len() == self.sizes.cell_count && width.max(4) <= size_of::<T>());
        PreparedTable(match &self.lattice {
            Some(lattice) => lattice.prepare_table(cells, width).cast(),
            None => truncate_cells(&cells[..self.sizes.download_bytes() / width], width),
        })
    }

    /// Generates the client's key, and sends its public part if the scheme needs one.
    pub fn send_key(&self, party: &mut Party) -> Result<ClientKey> {
        let Some(Lattice { grid, bfv, .. }) = &self.lattice else { return Ok(ClientKey(None)) };
        let key = bfv.generate_secret_key(&mut party.rng);
        if grid.lane_count > 1 {
            RotationKey::send(party, bfv, &key, grid.rotation_step(), grid.digit_bits)?;
        }
        Ok(ClientKey(Some(key)))
    }

    /// Runs the server's side of [`Pir::send_key`].
    pub fn recv_key(&self, party: &mut Party) -> Result<ServerKey> {
        let rotating = self.lattice.as_ref().filter(|lattice| lattice.grid.lane_count > 1);
        let recv = |Lattice { grid, bfv, .. }: &_| {
            RotationKey::recv(party, bfv, grid.rotation_step(), grid.digit_bits)
        };
        Ok(ServerKey(rotating.map(recv).transpose()?))
    }

    /// Returns the cell at each index. The messages reveal neither the number of indices nor
    /// duplicates among them.
    pub fn fetch_cells<T: Pod>(
        &self,
        party: &mut Party,
        key: &ClientKey,
        indices: &[usize],
    ) -> Result<Buffer<T>> {
        let width = self.sizes.cell_bytes;
        assert!(
            indices.len() <= self.sizes.batch_size
                && indices.iter().all(|&index| index < self.sizes.cell_count)
        );
        let Some((lattice, key)) = self.lattice.as_ref().zip(key.0.as_ref()) else {
            let bytes = party.recv::<u8>(self.sizes.download_bytes())?;
            return Ok(zero_extend_cells(
                indices.iter().map(|index| &bytes[index * width..][..width]),
            ));
        };
        let schedule = lattice.send_query(party, key, indices)?;
        let cells = lattice.recv_cells::<T>(party, key, &schedule, width)?;
        let find_position =
            |index| schedule.distinct_indices.partition_point(|other| other < index);
        Ok(Buffer::collect(indices.iter().map(|index| cells[find_position(index)])))
    }

    /// Runs the server's side of [`Pir::fetch_cells`].
    pub fn answer_query(
        &self,
        party: &mut Party,
        key: &ServerKey,
        table: &PreparedTable,
    ) -> Result<()> {
        let Some(lattice) = &self.lattice else { return party.send(&table.0) };
        let (messages, bits) = (bytemuck::cast_slice(&table.0), lattice.grid.reply_bits());
        for group in 0..lattice.grid.group_count {
            let query = lattice.recv_query(party, key.0.as_ref())?;
            let replies = lattice.compute_replies(messages, &query, key.0.as_ref(), group);
            let replies: Vec<_> =
                replies.par_iter().map(|reply| lattice.bfv.compress_reply(reply, bits)).collect();
            replies.iter().try_for_each(|reply| party.send(reply))?;
            party.channel.report_progress(group as u64, lattice.grid.group_count as u64);
        }
        Ok(())
    }
}
